"""What the reference is told about a source in transformers' own layout."""

from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.reference.workers.wire import PretrainedRequest
from hubport.sdk.transformers.classes import ModelClass
from hubport.sdk.transformers.files import GENERATION_CONFIG, PROCESSOR_FILES, companion
from hubport.sdk.transformers.tokenizer import probe_texts


def reference_request(
    draft: Draft, config: Path, chosen: ModelClass, absent: tuple[str, ...], tokenizer: Path | None
) -> PretrainedRequest:
    """The source's own files, and the class unless that is only a hint."""
    files = {
        "config": config,
        "generation_config": companion(draft, GENERATION_CONFIG),
        "processor": next(filter(None, (companion(draft, name) for name in PROCESSOR_FILES)), None),
    }
    for key, path in files.items():
        if path and _is_from_the_user(draft, path):
            draft.hint(key, path, f"that the {path.name} which --tokenizer names is this model's")
            files[key] = None
    return {
        "config": files["config"],
        "generation_config": files["generation_config"],
        "processor": files["processor"],
        "tokenizer": tokenizer,
        "texts": probe_texts(draft),
        "model_class": None if "architectures" in draft.hints else chosen.name,
        "absent_modules": absent,
    }


def _is_from_the_user(draft: Draft, path: Path) -> bool:
    companions = draft.companions
    is_given = any(
        path.is_relative_to(each if each.is_dir() else each.parent) for each in companions.given
    )
    return is_given and path.parent != companions.checkpoint.parent
