"""How a speech family becomes a conversion: its task, its feature extractor and its reference."""

from collections.abc import Callable
from dataclasses import dataclass

from hubport.architectures.architecture import BARE, CTC, PRETRAINING, Architecture
from hubport.conversion.draft import Conversion, Draft, json_bytes
from hubport.family import Family
from hubport.mapping.rules import drop, under
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import FAIRSEQ, Runtime
from hubport.reference.workers.wire import SpeechRequest
from hubport.sdk.fairseq import ctc, heads, layers
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint
from hubport.sdk.fairseq.speech_encoder import (
    Part,
    normed_positions,
    plan_encoder,
    transformer_layers,
)
from hubport.sources.fairseq import FairseqCheckpoint

RECOGNITION, FEATURES = "automatic-speech-recognition", "feature-extraction"
CLASS_SUFFIXES = {RECOGNITION: CTC, FEATURES: BARE, None: PRETRAINING}
"""By task. Pretraining has no pipeline tag."""

_AUDIO_DEFAULTS = {
    "normalize": ("do_normalize", False, "is not normalised"),
    "sample_rate": ("sampling_rate", 16000, "is at 16 kHz"),
}
"""For each option: its key in the processor's config, its default, and what that means."""
_BODY = ("w2v_encoder.", "feature_extractor.", "layer_norm.", "post_extract_proj.", "mask_emb")
_UNUSED_CTC = drop(f"{ctc.HEAD}.*", because=f"CTC head, unused in {FEATURES}")


@dataclass(frozen=True)
class SpeechModel:
    """What a speech family becomes in transformers."""

    name: str
    architecture: Architecture
    pretraining_modules: tuple[str, ...]
    """How the names of the tensors start that only pretraining uses."""
    positions: Part = normed_positions
    layers: Part = transformer_layers
    tokenizer: Callable[[FairseqCheckpoint, Draft], None] = ctc.plan_tokenizer
    reference: str = "hubport.reference.workers.fairseq.speech"
    runtime: Runtime = FAIRSEQ

    def family(
        self,
        name: str,
        matches: Callable[[FairseqCheckpoint], bool],
        plan: Callable[[FairseqCheckpoint, Draft], Conversion],
        refines: tuple[str, ...] = (),
    ) -> Family[FairseqCheckpoint]:
        return Family(
            name=name,
            reads=FairseqCheckpoint,
            matches=matches,
            plan=plan,
            refines=refines,
            takes=self.name,
            becomes=self.architecture.class_prefix,
            reference=self.runtime.description,
            page="fairseq-speech.md",
        )

    def plan(self, speech: SpeechCheckpoint, draft: Draft, head: Part | None = None) -> Conversion:
        """Finish the draft. A pretraining `head` is kept if it is given and `--task` is not."""
        kind = "fine-tuned" if speech.is_fine_tuned else "pretrained"
        tasks = (RECOGNITION, FEATURES) if speech.is_fine_tuned else (FEATURES,)
        asked = draft.choose_task(tasks, f"a {kind} {self.name} checkpoint cannot become")
        checkpoint, task = speech.checkpoint, asked or (None if head else tasks[0])
        suffix = CLASS_SUFFIXES[task]
        draft.settings.record("architecture", **self.architecture.class_settings(suffix))
        unused = [drop(f"{m}*", because="pretraining head") for m in self.pretraining_modules]
        encoder = plan_encoder(speech, draft, self.positions, self.layers)
        rules = [encoder, under(speech.scope, "", unused), [_UNUSED_CTC]]
        known = (*_BODY, *self.pretraining_modules)
        rules.append(heads.other_heads(checkpoint, draft, task or FEATURES, known))
        if task == RECOGNITION:
            rules.append(ctc.plan_head(checkpoint, draft))
            if draft.recipe.wants_tokenizer:
                with draft.refusals.collecting():
                    self.tokenizer(checkpoint, draft)
        elif task is None and head:
            rules.append(head(speech, draft))
        request: SpeechRequest = {
            "checkpoint": checkpoint.path,
            "task": task,
            "transcribes": task == RECOGNITION and draft.recipe.wants_tokenizer,
            "masks_padding": _plan_feature_extractor(speech, draft),
        }
        return draft.finish(
            origin=f"fairseq {self.name}",
            task=task,
            tensors=checkpoint.tensors,
            rules=rules,
            roles=self.architecture.roles(draft.settings, suffix),
            target=Target(f"AutoModel{suffix}"),
            reference=Reference(
                self.runtime, self.reference, request, from_disk="mapped", is_float64=True
            ),
        )


def _plan_feature_extractor(speech: SpeechCheckpoint, draft: Draft) -> bool:
    task = {**speech.checkpoint.model, **speech.checkpoint.task}
    normalises = task.get("normalize", False)
    if not isinstance(normalises, bool):
        draft.refusals.add(f"normalize is {normalises!r}, which cannot be right")
    for option, (key, default, meaning) in _AUDIO_DEFAULTS.items():
        doubt = f"that the audio {meaning}: the checkpoint does not say"
        draft.hint(key, default, doubt, is_needed=option not in task)
    rate = layers.count_option(task, "sample_rate", 16000)
    return write_feature_extractor(draft, rate, normalises)


def write_feature_extractor(draft: Draft, rate: int, normalises: bool) -> bool:
    """Add preprocessor_config.json to `draft`, and return whether it makes an attention mask."""
    has_group_norm = draft.settings["feat_extract_norm"] == "group"
    if has_group_norm:
        draft.notes.append(
            "The first convolution's group norm sees any padding, as it does in fairseq: "
            "batch only recordings of like length."
        )
    # No mask can hide padding from a group norm, but without one it would be normalised too.
    masks_padding = bool(normalises) or not has_group_norm
    config = {
        "feature_extractor_type": "Wav2Vec2FeatureExtractor",
        "feature_size": 1,
        "sampling_rate": rate,
        "do_normalize": normalises,
        "return_attention_mask": masks_padding,
        "padding_side": "right",
        "padding_value": 0.0,
    }
    if "tokenizer_config.json" in draft.files:
        config["processor_class"] = ctc.PROCESSOR
    draft.files["preprocessor_config.json"] = json_bytes(config)
    return masks_padding
