"""RoBERTa's encoder and its heads, on which X-MOD and other masked language models are built."""

from dataclasses import dataclass

from hubport.architectures.architecture import BARE, CLASSIFIER, MASKED_LM, Architecture
from hubport.architectures.bert import LENGTH, WIDTH
from hubport.conversion.draft import Conversion, Draft
from hubport.mapping.operations import constant
from hubport.mapping.rules import Rules, drop, duplicate, fill, module, move, repeat, under
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import FAIRSEQ
from hubport.reference.workers.wire import SentenceEncoderRequest
from hubport.sdk.fairseq import heads, layers
from hubport.sdk.fairseq.vocabulary import Vocabulary, plan_vocabulary
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.dictionary import BOS, EOS, MASK, Dictionary

ENCODER, LM_HEAD = "encoder.sentence_encoder", "encoder.lm_head"
EMBEDDING = f"{ENCODER}.embed_tokens.weight"
POSITION_OFFSET = Dictionary.pad + 1

TASKS_THAT_ADD_MASK = (
    "masked_lm",
    "multilingual_masked_lm",
    "sentence_prediction",
    "sentence_ranking",
)
HEADS = {"fill-mask": MASKED_LM, heads.TASK: CLASSIFIER, "feature-extraction": BARE}
"""The head of the transformers class, by task."""
INEXPRESSIBLE = {
    "quant_noise_pq": "adds a projection after the embeddings",
    "adaptive_input": "splits the embedding by frequency",
}
_NO_POOLER = "fairseq has no pooler: load the model with add_pooling_layer=False."
LAYER: Rules = [layers.ENCODER_LAYER, layers.FAST_PATH_COPIES]


@dataclass(frozen=True)
class SentenceEncoder:
    """The steps of a plan, in the order in which a family takes them."""

    checkpoint: FairseqCheckpoint
    draft: Draft

    def hint_text_framing(self) -> None:
        """Tell the reference how a text is framed, in case training's task did it otherwise."""
        task, draft = self.checkpoint.task, self.draft
        draft.hint(
            "task",
            "masked_lm",
            "that the checkpoint's own task prepares text as masked_lm does",
            is_needed=task.get("_name") not in TASKS_THAT_ADD_MASK,
        )
        is_framed_by_options = task.get("_name") in ("sentence_prediction", "sentence_ranking")
        for option, symbol, doubt in (
            ("init_token", Dictionary.bos, "that a text starts with <s>"),
            ("separator_token", Dictionary.eos, "that </s></s> joins a pair of texts"),
        ):
            is_needed = is_framed_by_options and task.get(option) != symbol
            draft.hint(
                option, symbol, f"{doubt}: training's {option} was not that", is_needed=is_needed
            )

    def choose_task(self, *, what: str) -> str:
        """One of `HEADS`. `what` names the checkpoint if `--task` is refused."""
        usual = "fill-mask" if self.checkpoint.children(LM_HEAD) else "feature-extraction"
        return heads.choose_task(self.checkpoint, self.draft, HEADS, usual, what=what)

    def record_settings(self) -> None:
        """Record the config under BERT's keys, and refuse options that no class expresses."""
        checkpoint, draft = self.checkpoint, self.draft
        options, settings = checkpoint.model, draft.settings
        layers.refuse_options(draft, options, INEXPRESSIBLE)
        if not options.get("no_scale_embedding", True):
            draft.refusals.add("no_scale_embedding is off, and the transformers class never scales")
        settings.record(
            "shape",
            hidden_size=checkpoint.shape(EMBEDDING, rank=2)[1],
            intermediate_size=checkpoint.shape(f"{ENCODER}.layers.0.fc1.weight", rank=2)[0],
            num_hidden_layers=len(checkpoint.children(f"{ENCODER}.layers")),
            type_vocab_size=1,
        )
        layers.check_layer_count(checkpoint, draft, "encoder", settings["num_hidden_layers"])
        if (table := f"{ENCODER}.embed_positions.weight") in checkpoint.tensors:
            settings.record("shape", max_position_embeddings=checkpoint.shape(table, rank=2)[0])
        else:
            length = layers.count_option(options, "max_positions", 512)
            settings.record("checkpoint", max_position_embeddings=length + POSITION_OFFSET)
        settings.record("architecture", layer_norm_eps=layers.LAYER_NORM_EPSILON)
        dropouts = {
            "hidden_dropout_prob": ("dropout", 0.1),
            "attention_probs_dropout_prob": ("attention_dropout", 0.1),
        }
        layers.record_options(draft, options, dropouts)
        layers.record_heads(draft, options, "encoder_attention_heads", "num_attention_heads", WIDTH)
        layers.record_activation(draft, options, "hidden_act", default="gelu")

    def plan_vocabulary(self) -> Vocabulary:
        """Add the tokenizer to the draft, with <mask> after the dictionary's symbols."""
        rows, _ = self.checkpoint.shape(EMBEDDING, rank=2)
        length = self.draft.settings[LENGTH] - POSITION_OFFSET
        return plan_vocabulary(
            self.checkpoint, self.draft, rows=rows, added=(MASK,), max_length=length
        )

    def rules(
        self,
        vocabulary: Vocabulary,
        *,
        embedding_norm: bool,
        final_norm: bool,
        layer: Rules = LAYER,
    ) -> Rules:
        """The rules for the encoder. The flags say which norms the class has around its layers."""
        settings = self.draft.settings
        no_types = constant((1, settings[WIDTH]), self.checkpoint.tensors[EMBEDDING].dtype)
        rules: Rules = [
            move("embed_tokens.weight", "words.weight", vocabulary.grow_embedding),
            self._positions(),
            fill("types.weight", no_types, because="zeros: fairseq has no token types"),
            module("layernorm_embedding", "embedding_norm") if embedding_norm else [],
            repeat(settings["num_hidden_layers"], "layers.{n}", "layer.{n}", layer),
            module("layer_norm", "final_norm") if final_norm else [],
        ]
        return under(ENCODER, "", rules)

    def finish(
        self,
        name: str,
        architecture: Architecture,
        task: str,
        vocabulary: Vocabulary,
        body: Rules,
        reference: str,
    ) -> Conversion:
        """Add the head for `task` to the rules for the `body`. `reference` is a module's name."""
        checkpoint, draft, suffix = self.checkpoint, self.draft, HEADS[task]
        draft.settings.record("shape", vocab_size=vocabulary.size)
        draft.settings.record(
            "architecture",
            **architecture.class_settings(suffix),
            # A dictionary that overwrites <s> and </s> moves them.
            bos_token_id=vocabulary.symbols.index(BOS),
            pad_token_id=Dictionary.pad,
            eos_token_id=vocabulary.symbols.index(EOS),
        )
        head = heads.choose_head(checkpoint, draft.recipe.part) if task == heads.TASK else None
        rules = [body, self._head_rules(task, head, vocabulary), layers.BOOKKEEPING]
        rules.append(heads.other_heads(checkpoint, draft, task))
        labels = len(draft.settings.get("id2label", ()))
        request: SentenceEncoderRequest = {
            "checkpoint": checkpoint.path,
            "text": vocabulary.request,
            "texts": [*([text] for text in probes.TEXTS + probes.masked(MASK)), *probes.PAIRS],
            "task": task,
            "head": head,
            "labels": heads.labels_for_reference(checkpoint, draft, head),
        }
        return draft.finish(
            origin=f"fairseq {name}",
            task=task,
            tensors=checkpoint.tensors,
            rules=rules,
            roles=architecture.roles(draft.settings, suffix, labels=labels, lacks_pooler=True),
            target=Target(f"AutoModel{suffix}", vocabulary.aliases, () if suffix else ("pooler",)),
            reference=Reference(FAIRSEQ, reference, request, from_disk="mapped"),
        )

    def _head_rules(self, task: str, classifier: str | None, vocabulary: Vocabulary) -> Rules:
        """Record the head for `task`, and drop the others. `classifier` is from `choose_head`."""
        checkpoint, draft = self.checkpoint, self.draft
        if task == "fill-mask":
            return [self._lm_head(vocabulary), heads.UNUSED_HEADS]
        unused = drop(f"{LM_HEAD}.*", because=f"language model head, unused in {task}")
        if classifier is None:
            draft.notes.append(_NO_POOLER)
            return [unused, heads.UNUSED_HEADS]
        rules = heads.classifier(checkpoint, draft, classifier, WIDTH)
        layers.record_options(draft, checkpoint.model, heads.DROPOUT)
        return [rules, unused, heads.UNUSED_HEADS]

    def _positions(self) -> Rules:
        count, width = self.draft.settings[LENGTH], self.draft.settings[WIDTH]
        if self.checkpoint.model.get("no_token_positional_embeddings"):
            zeros = constant((count, width), layers.FLOAT32)
            return [fill("positions.weight", zeros, because="zeros: the model has no positions")]
        if f"{ENCODER}.embed_positions._float_tensor" in self.checkpoint.tensors:
            sinusoids = layers.sinusoids(count, width, Dictionary.pad)
            return [fill("positions.weight", sinusoids, because="fairseq's sinusoids")]
        return [move("embed_positions.weight", "positions.weight")]

    def _lm_head(self, vocabulary: Vocabulary) -> Rules:
        options, draft = self.checkpoint.model, self.draft
        if (activation := options.get("activation_fn", "gelu")) != "gelu":
            draft.refusals.add(
                f"the language model head uses {activation}, "
                "and that of transformers always applies gelu",
                hint="--task feature-extraction converts the encoder without it",
            )
        is_tied = not options.get("untie_weights_roberta")
        draft.settings.record("checkpoint", tie_word_embeddings=is_tied)
        head: Rules = [
            module("dense", "lm.dense"),
            module("layer_norm", "lm.norm"),
            move("bias", "lm.bias", vocabulary.grow_bias),
        ]
        if is_tied:
            return [under(LM_HEAD, "", head), duplicate(f"{LM_HEAD}.weight", of=EMBEDDING)]
        weight = move("weight", "untied.weight", vocabulary.grow_embedding)
        return under(LM_HEAD, "", [head, weight, move("bias", "untied.bias", vocabulary.grow_bias)])
