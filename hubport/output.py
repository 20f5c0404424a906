"""A conversion as it is stored: in its final dtype, described, and written to a folder."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from hubport.conversion.draft import Conversion, json_bytes
from hubport.errors import SourceError
from hubport.formats.safetensors_file import write_one_file, write_safetensors
from hubport.formats.tensor import Array, Tensor, dtype_named
from hubport.location import HUB_ID, local_path
from hubport.manifest import ConfigValue, Pull, Summary, TensorGroup
from hubport.mapping.operations import blockwise, cast
from hubport.mapping.plan import Groups, patterns_of
from hubport.mapping.settings import Setting
from hubport.progress import Progress
from hubport.recipe import MODEL_FLAGS, Recipe, StorageDtype
from hubport.reference.workers.tuning import release_freed_memory
from hubport.targets import LIBRARIES
from hubport.targets.library import Library


@dataclass(frozen=True)
class Output:
    conversion: Conversion
    recipe: Recipe
    kept: Mapping[str, bytes] = field(default_factory=dict)
    """A repo's own config and tokenizer files, to be used in place of the conversion's."""
    pulled: Pull | None = None
    replan: "Callable[[Recipe], Output] | None" = None
    """Plans the same source with other options."""

    def unaided(self) -> "Output":
        """The plan without the user's edits, and without settings that overrule the checkpoint."""
        recipe, overruled = self.recipe, self.conversion.settings.overruled
        kept = {key: value for key, value in recipe.set.items() if key not in overruled}
        bare = recipe.model_copy(update={"set": kept, "rename": {}, "drop": (), "mapping": None})
        return self.replan(bare) if self.replan and bare != recipe else self

    @property
    def library(self) -> Library:
        return LIBRARIES[self.conversion.target.library]

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return self._as_stored(self.conversion.plan.targets)

    def _as_stored(self, targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if self.recipe.dtype is None:
            return dict(targets)
        return {
            name: cast(tensor, dtype_named(self.recipe.dtype)) for name, tensor in targets.items()
        }

    @property
    def companion_files(self) -> Mapping[str, bytes]:
        """The tokenizer and the like: the repo's own where those are kept, or else the new ones."""
        return self.kept or self.conversion.files

    @property
    def size(self) -> int:
        """About how many bytes `write` writes."""
        further = map(self._as_stored, self.conversion.weight_files.values())
        weights = sum(each.nbytes for file in (self.tensors, *further) for each in file.values())
        return weights + sum(map(len, self.companion_files.values()))

    @property
    def rounded_to(self) -> StorageDtype | None:
        """The dtype to which the original's weights must be rounded to match the stored ones."""
        targets = self.conversion.plan.targets
        is_cast = any(self.tensors[name].dtype != tensor.dtype for name, tensor in targets.items())
        return self.recipe.dtype if is_cast and self.recipe.dtype != "float32" else None

    @property
    def config(self) -> dict[str, Setting]:
        if not self.library.has_dtype_in_config:
            return self.conversion.settings.recorded
        # Half-precision checkpoints load as float32 unless asked: that is what parity ran in.
        chosen = self.recipe.dtype
        dtype = Setting(chosen, "user") if chosen else Setting("float32", "architecture")
        return dict(sorted(({"dtype": dtype} | self.conversion.settings.recorded).items()))

    def summary(self) -> Summary:
        conversion, tensors = self.conversion, self.tensors.values()
        flags = self.recipe.model_dump(mode="json", include=self._flags, exclude_defaults=True)
        if conversion.edits.file:
            flags["mapping"] = conversion.edits.file
        return Summary(
            origin=conversion.origin,
            library=conversion.target.library,
            architecture=self.library.architecture(conversion.target, conversion.settings),
            auto_class=conversion.target.auto_class,
            absent_modules=list(conversion.target.absent_modules),
            task=conversion.task,
            flags=flags,
            parameters=sum(tensor.size for tensor in tensors),
            stored_dtypes=sorted({tensor.dtype.name for tensor in tensors}),
            rounded_to=self.rounded_to,
            has_tokenizer="tokenizer_config.json" in conversion.files,
            config={k: ConfigValue(value=s.value, origin=s.origin) for k, s in self.config.items()},
            dropped=_groups(conversion.plan.dropped),
            filled=_groups(conversion.plan.filled),
            unproved=conversion.doubts(),
            notes=list(conversion.notes),
            left_out=list(conversion.left_out),
            warnings=list(conversion.warnings),
            fine_tuning=conversion.target.fine_tuning,
            plugin=conversion.plugin,
            edits=conversion.edits.described,
            user_dir=conversion.user_dir,
        )

    @property
    def _flags(self) -> set[str]:
        """Those that hubport.json records. `--base` is one where it names a Hub repo."""
        base = self.recipe.base
        is_public = base and HUB_ID.fullmatch(base) and not local_path(base)
        return MODEL_FLAGS | {"base"} if is_public else MODEL_FLAGS

    def write(self, folder: Path, progress: Progress) -> dict[str, str]:
        """Write weights, config and tokenizer, and return each file's SHA-256."""
        tensors = self._checked(self.tensors)
        further = {
            name: self._checked(self._as_stored(each))
            for name, each in self.conversion.weight_files.items()
        }
        shard_bytes = sum(tensor.nbytes for tensor in tensors.values())
        total = shard_bytes + sum(t.nbytes for each in further.values() for t in each.values())
        if self.library.reads_shards:
            shard_bytes = self.recipe.max_shard_size
        config = json_bytes({key: setting.value for key, setting in self.config.items()})
        release_freed_memory()
        with progress.step("Writing weights", total) as advance:
            self.conversion.plan.check_duplicates()
            hashes = write_safetensors(
                tensors, folder, max_shard_bytes=shard_bytes, advance=advance
            )
            for name, each in further.items():
                hashes[name] = write_one_file(each, folder / name, advance)
        for name, content in (
            self.kept or {"config.json": config, **self.conversion.files}
        ).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            hashes[name] = hashlib.sha256(content).hexdigest()
        return dict(sorted(hashes.items()))

    def _checked(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        if self.library.allows_nonfinite_weights:
            return tensors
        return {name: _finite(name, tensor) for name, tensor in tensors.items()}


def _finite(name: str, tensor: Tensor) -> Tensor:
    def checked(block: Array) -> Array:
        if not np.isfinite(block).all():
            raise SourceError(
                f"{name} holds NaN or infinite values as {tensor.dtype.name}",
                hint="training diverged, the file is damaged, or --dtype is too narrow",
            )
        return block

    return blockwise(tensor, checked, tensor.dtype) if tensor.is_float else tensor


def _groups(groups: Groups) -> list[TensorGroup]:
    return [
        TensorGroup(because=because, count=len(names), names=patterns_of(names))
        for because, names in groups.items()
    ]
