"""The last step of every family: an encoder and a head become a conversion."""

from collections.abc import Callable
from dataclasses import dataclass

from hubport.architectures.architecture import Architecture
from hubport.conversion.draft import Conversion, Draft
from hubport.errors import SourceError
from hubport.family import Family
from hubport.mapping.rules import Rules, drop
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import TENSORFLOW
from hubport.reference.workers.wire import Tf1Request
from hubport.sdk.tf1 import heads, layers, vocabulary
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.other_heads import optimizer_slots, unknown_heads
from hubport.search.layout import Layout
from hubport.sources.tf1 import TRAINING_STATE, Tf1Checkpoint

NO_LIMIT = int(1e30)
"""The `model_max_length` by which transformers knows that there is none."""
_PREDICT_TOKENS = (heads.PRETRAINING, heads.MASKED_LM, heads.CAUSAL_LM)


@dataclass(frozen=True)
class Tf1Model:
    """What a TF1 family becomes in transformers, and how its original is run."""

    name: str
    """As people spell it, such as `ALBERT`."""
    architecture: Architecture
    worker: str
    """The module with the landmarks by which the reference runs the original."""
    tokenizer: vocabulary.Kind = vocabulary.bert_pieces
    length_key: str | None = "max_position_embeddings"
    """The config key that holds the length of the longest text, if there is a limit."""

    def family(
        self,
        name: str,
        matches: Callable[[Tf1Checkpoint], bool],
        plan: Callable[[Tf1Checkpoint, Draft], Conversion],
        refines: tuple[str, ...] = (),
        layout: Layout | None = None,
    ) -> Family[Tf1Checkpoint]:
        """The `Family` with these fields, and with those that all TF1 families share."""
        return Family(
            name=name,
            reads=Tf1Checkpoint,
            matches=matches,
            plan=plan,
            refines=refines,
            layout=layout or {},
            switches=vocabulary.CASING_SWITCH,
            takes=self.name,
            becomes=self.architecture.class_prefix,
            reference="the checkpoint's own graph, or else a forward pass that the report names",
            page="tensorflow-research.md",
        )


@dataclass(frozen=True)
class Encoder:
    """The model without its head: its scope in the checkpoint, and the rules for it."""

    tower: str
    words: str
    """The variable that holds its word embeddings."""
    rules: Rules
    absent_modules: tuple[str, ...] = ()


def require_one_part(checkpoint: Tf1Checkpoint) -> None:
    """Refuse a `--part` that is left over, in a family whose checkpoints hold one model."""
    if checkpoint.part is not None:
        raise SourceError(
            f"the checkpoint has no part named {checkpoint.part!r}",
            hint="it holds one model: leave --part out",
        )


def assemble(
    checkpoint: Tf1Checkpoint,
    config: Config,
    model: Tf1Model,
    encoder: Encoder,
    head: heads.Head,
    leftovers: Rules = (),
) -> Conversion:
    """Add the tokenizer and finish the draft. `leftovers` drop the heads that were not chosen."""
    draft, suffix = config.draft, head.kind.suffix
    draft.notes[:0] = checkpoint.notes
    draft.settings.record("architecture", **model.architecture.class_settings(suffix))
    if head.kind in _PREDICT_TOKENS:
        is_tied = not layers.is_interleaved(checkpoint, encoder.words)
        draft.settings.record("architecture" if is_tied else "graph", tie_word_embeddings=is_tied)
    if draft.recipe.labels and "id2label" not in draft.settings:
        draft.refusals.add(f"a {head.kind.task} model has no labels", hint="leave --labels out")
    config = vocabulary.with_exported_casing(config, checkpoint.graph.graph)
    max_length = config[model.length_key] if model.length_key else NO_LIMIT
    request: Tf1Request = {
        "prefix": checkpoint.path,
        "meta": checkpoint.meta,
        "tower": (checkpoint.top + encoder.tower).rstrip("/"),
        "head": head.kind.name,
        "head_scope": head.scope or None,
        "tokenizer": vocabulary.plan_tokenizer(config, model.tokenizer, max_length=max_length),
        "configs": config.own_files,
        "texts": [*([text] for text in probes.TEXTS), *probes.PAIRS],
    }
    other_models = [drop(name, because="another model") for name in checkpoint.other_models]
    slots = optimizer_slots(checkpoint, draft, encoder.rules)
    unknown = unknown_heads(checkpoint, draft, encoder.rules, head, leftovers)
    return draft.finish(
        origin=f"TensorFlow {model.name}",
        task=head.kind.task,
        tensors=checkpoint.tensors,
        rules=[encoder.rules, head.rules, TRAINING_STATE, slots, other_models, leftovers, unknown],
        roles=model.architecture.roles(
            draft.settings, suffix, labels=head.outputs, lacks_pooler=bool(encoder.absent_modules)
        ),
        target=Target(f"AutoModel{suffix}", absent_modules=encoder.absent_modules),
        reference=Reference(TENSORFLOW, model.worker, request, from_disk="copied"),
    )
