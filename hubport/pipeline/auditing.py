"""A port that hubport did not write, made ready for the same comparison as its own."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, get_args

from hubport.errors import SourceError, UsageError
from hubport.formats.safetensors_file import write_safetensors
from hubport.formats.tensor import Tensor
from hubport.location import Location, public_form
from hubport.manifest import ConfigValue, Summary
from hubport.output import Output
from hubport.parity.report import Report
from hubport.pipeline.planning import plan
from hubport.progress import Progress
from hubport.pull import pull
from hubport.recipe import MODEL_FLAGS, Recipe, StorageDtype
from hubport.scratch import scratch_folder
from hubport.sources.weight_files import SAFETENSORS, read_saved_weights
from hubport.tokenization.text import read_json

_TASK_BY_CLASS = {
    "ForMaskedLM": "fill-mask",
    "ForSequenceClassification": "text-classification",
    "ForTokenClassification": "token-classification",
    "ForQuestionAnswering": "question-answering",
    "ForCTC": "automatic-speech-recognition",
}
_REPEATED = {*MODEL_FLAGS, "tokenizer", "base", "mapping", "user_dir", "plugin", "sha256"}
"""The flags of an audit that a conversion of the same original needs too."""


@dataclass(frozen=True)
class Port:
    folder: Path
    config: Mapping[str, Any]
    tensors: Mapping[str, Tensor]

    @classmethod
    def read(cls, folder: Path, name: Location) -> Self:
        try:
            return cls(folder, read_json(folder / "config.json"), read_saved_weights(folder))
        except SourceError as fault:
            message = fault.message.replace(f"{folder}/", "")
            raise SourceError(f"{name} cannot be audited: {message}", hint=fault.hint) from None

    @property
    def architecture(self) -> str | None:
        match self.config.get("architectures"):
            case [str(name), *_]:
                return name
        return None

    @property
    def dtypes(self) -> list[str]:
        return sorted({tensor.dtype.name for tensor in self.tensors.values() if tensor.is_float})

    def plan(self, source: Location, recipe: Recipe, progress: Progress) -> Output:
        """The original with the port's head, and rounded as the port is, unless flags say more."""
        pulled, dtypes = pull(source, sha256=recipe.sha256, progress=progress), self.dtypes
        if not recipe.dtype and dtypes in ([each] for each in get_args(StorageDtype)[1:]):
            recipe = recipe.model_copy(update={"dtype": dtypes[0]})
        output = None
        if not recipe.task and (task := self._task()):
            with suppress(SourceError, UsageError):  # the comparison then fails on the head
                output = plan(pulled, recipe.model_copy(update={"task": task}), progress)
        output = output or plan(pulled, recipe, progress)
        target = replace(output.conversion.target, is_audit=True)
        return replace(output, conversion=replace(output.conversion, target=target))

    def _task(self) -> str | None:
        """Not every class that ends in `Model` is a bare one: `MarianMTModel` translates."""
        from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

        if (name := self.architecture or "") in MODEL_MAPPING_NAMES.values():
            return "feature-extraction"
        return next((task for end, task in _TASK_BY_CLASS.items() if name.endswith(end)), None)

    @contextmanager
    def as_safetensors(self, progress: Progress) -> Iterator[Path]:
        """A pickle is read as data, by hubport's own reader, and transformers never opens it."""
        if any((self.folder / name).is_file() for name in SAFETENSORS):
            yield self.folder
            return
        with scratch_folder("hubport-port-") as scratch:
            (folder := scratch / "model").mkdir()
            for path in self.folder.absolute().iterdir():
                (folder / path.name).symlink_to(path)
            size = sum(tensor.nbytes for tensor in self.tensors.values())
            with progress.step("Reading the port's weights", size) as advance:
                write_safetensors(self.tensors, folder, max_shard_bytes=size, advance=advance)
            yield folder

    def summary(self, planned: Summary, report: Report) -> Summary:
        """Of the port itself, and not of what hubport would have made of the original."""
        distinct = {tensor.location or name: tensor for name, tensor in self.tensors.items()}
        config = {k: ConfigValue(value=v, origin="checkpoint") for k, v in self.config.items()}
        own = {
            "architecture": self.architecture or planned.architecture,
            "parameters": sum(tensor.size for tensor in distinct.values() if tensor.is_float),
            "stored_dtypes": self.dtypes,
            "config": config,
            "notes": report.notes,
            "warnings": report.warnings,
            "fine_tuning": {},
        }
        return planned.model_copy(
            update=own | {key: [] for key in ("dropped", "filled", "left_out")}
        )


def repair_command(repo: str, source: Location, recipe: Recipe) -> str:
    """What opens a pull request that puts a conversion in the place of a port."""
    origin = public_form(str(source))
    return shlex.join(
        ["hubport", "publish", repo, "--from", origin, *recipe.as_flags(_REPEATED), "--replace"]
    )
