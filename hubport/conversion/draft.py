"""What a family makes of a checkpoint: all that is needed to write it and to verify it."""

import copy
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hubport.conversion.companions import Companions
from hubport.conversion.fine_tuning import alias_remedies, warnings_for
from hubport.conversion.mapping_file import MappingFile
from hubport.conversion.mirrors import mirrored
from hubport.conversion.text_files import Text, TextFiles
from hubport.conversion.user_dir import UserDirRecord
from hubport.errors import Refusals, SourceError, UsageError
from hubport.formats.source_file import refuse_lfs_pointer
from hubport.formats.tensor import Tensor
from hubport.mapping.edits import BY_USER, Edited, Edits
from hubport.mapping.plan import Plan, make_plan, resolve_roles
from hubport.mapping.rules import Move, Rules
from hubport.mapping.settings import Settings, holds_nan
from hubport.parity.target import Target
from hubport.recipe import Recipe
from hubport.reference.process import Reference
from hubport.reference.workers.wire import DROPS, RENAMES
from hubport.tokenization.files import Files

_FLOAT32_ONLY = ("xlnet",)
"""Model types whose class cannot run once it is loaded in half precision, whatever the source."""


@dataclass(frozen=True)
class Hint:
    """Something that the reference may take from the converter or the user, and so cannot prove."""

    value: Any
    doubt: str
    """What is unproved once it is taken, in words that follow "The comparison cannot prove"."""
    is_needed: bool = True
    """False where the reference will probably find out for itself, as from a saved graph."""


@dataclass(frozen=True)
class PluginRecord:
    """The code from outside hubport that planned a conversion, and that may run its reference."""

    name: str
    family: str
    files: dict[str, str]
    """The SHA-256 of each of its files."""

    def __str__(self) -> str:
        return f"{self.name}, not hubport, planned this conversion and supplied its reference."


@dataclass(frozen=True)
class Conversion:
    """A finished plan, which `Draft.finish` makes. No tensor has been read yet."""

    checkpoint: Path
    origin: str
    """The framework and the family, as in `fairseq RoBERTa`."""
    task: str | None
    plan: Plan
    settings: Settings
    target: Target
    reference: Reference | None
    """None where nothing can stand for the original, so that the verdict is `unverified`."""
    sources: Mapping[str, Path]
    """Every file that the result depends on, under a name that is safe to publish."""
    files: Mapping[str, bytes]
    """What is written beside the weights and config.json."""
    unproved: tuple[str, ...]
    """What no reference has a say in, such as the names that the user gave to the labels."""
    notes: tuple[str, ...]
    left_out: tuple[str, ...]
    """The names of metadata that stays behind."""
    misread: tuple[Path, ...] = ()
    """The sources that only a cleaned copy makes fit for the original's reader."""
    hints: Mapping[str, Hint] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    """What will hurt a user who does the usual thing."""
    plugin: PluginRecord | None = None
    user_dir: UserDirRecord | None = None
    edits: Edits = field(default_factory=Edits)
    weight_files: Mapping[str, Mapping[str, Tensor]] = field(default_factory=dict)
    """Further safetensors files by name, such as adapters."""

    def doubts(self, taken: Collection[str] | None = None) -> list[str]:
        """What stays unproved if the reference takes these hints, or those that it is sure to."""
        if taken is None:
            taken = [key for key, hint in self.hints.items() if hint.is_needed]
        told = (_as_text(hint.doubt) for key, hint in self.hints.items() if key in taken)
        return [*self.unproved, *told]


@dataclass
class Draft:
    """A conversion while a family works it out. Faults gather in `refusals` until `finish`.

    A family reads the user's flags in `recipe` and finds files through `companions`. It records the
    config in `settings`, and adds the output's other files to `files`. `warnings` are for what will
    hurt a user who does the usual thing, and `notes` for whatever else is worth telling.
    """

    recipe: Recipe
    companions: Companions
    refusals: Refusals = field(default_factory=Refusals)
    sources: dict[str, Path] = field(default_factory=dict)
    files: Files = field(default_factory=Files)
    unproved: list[str] = field(default_factory=list)
    hints: dict[str, Hint] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    fine_tuning: dict[str, Any] = field(default_factory=dict)
    """The remedies that training needs, by the keys in `fine_tuning.py`."""
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    texts: TextFiles = field(default_factory=TextFiles)
    request: dict[str, object] = field(default_factory=dict)
    """What the checkpoint's reader adds to the request of whichever reference runs."""
    user_dir: UserDirRecord | None = None
    weight_files: dict[str, Mapping[str, Tensor]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.settings = Settings(self.recipe.set, self.refusals)
        self.edits = Edits.of_flags(self.recipe.rename, self.recipe.drop)
        if (mapping := self.recipe.mapping) is not None:
            self.edits = MappingFile.read(mapping).edits_under(self.edits)
        if isinstance(mapping, Path):
            self.depend_on(mapping)
        self.edited: Edited | None = None
        self.attempt: Plan | None = None  # what `finish` made, even if it refused it

    def edit(
        self, tensors: Mapping[str, Tensor], shown: Mapping[str, str] | None = None, top: str = ""
    ) -> Edited:
        """Apply the user's edits to the `tensors` of a file. Every reader does, before all else."""
        self.edited = self.edits.apply(tensors, shown, top)
        return self.edited

    def depend_on(self, path: Path, kind: Text | None = None) -> Path:
        """Record a file as part of the source, so that its hash is kept, and return its path.

        Give the `kind` of a text file other than .json, so that the reference gets a cleaned copy.
        """
        refuse_lfs_pointer(path)
        name, folder = _as_text(path.name), _as_text(path.parent.name)
        taken = self.sources.get(name, path) != path
        self.sources[f"{folder}/{name}" if taken else name] = path
        if kind := kind or (Text.JSON if path.suffix == ".json" else None):
            self.notes.extend(self.texts.examine(path, kind))
        return path

    def hint(self, key: str, value: Any, doubt: str, *, is_needed: bool = True) -> None:
        """Offer the reference a `value` that it may not find in the checkpoint.

        If it takes it, the report says "The comparison cannot prove" and then `doubt`. `is_needed`
        is False where it probably will not. A value that is written to a file has its `key` there.
        """
        self.hints[key] = Hint(value, doubt, is_needed)

    def nested(self, keys: Collection[str] = ()) -> "Draft":
        """For a model inside this one. All is shared but the settings; see `Settings.nested`."""
        inner = copy.copy(self)
        inner.settings = self.settings.nested(keys)
        return inner

    def add_weights(
        self, name: str, tensors: Mapping[str, Tensor], rules: Rules, sizes: Mapping[str, Any]
    ) -> None:
        """Plan a further safetensors file, with `sizes` for the keys in the shapes of `rules`."""
        self.weight_files[name] = make_plan(tensors, rules, sizes, self.refusals).targets

    def choose_task(self, tasks: Collection[str], refusal: str) -> str | None:
        """`--task`, which must be one of the `tasks` that the model can do, or None without it.

        `refusal` starts the message for any other, as in "a RoBERTa checkpoint cannot become".
        """
        if (task := self.recipe.task) is not None and task not in tasks:
            hint = f"--task is one of {', '.join(dict.fromkeys(tasks))}"
            raise SourceError(f"{refusal} a {task} model", hint=hint)
        return task

    def refuse_part(self) -> None:
        """Refuse `--part`, for a checkpoint that holds only one model."""
        if self.recipe.part:
            raise UsageError("--part chooses among several models, and this checkpoint holds one")

    def finish(
        self,
        *,
        origin: str,
        task: str | None,
        tensors: Mapping[str, Tensor],
        rules: Rules,
        target: Target,
        reference: Reference | None,
        roles: Sequence[Move] | None = None,
    ) -> Conversion:
        """Apply `rules` to the source's `tensors`, and raise all refusals that have gathered.

        `origin` names the framework and the model, as in "fairseq RoBERTa", and `task` is the
        pipeline tag. `target` says how the result is loaded, and `reference` how the original is
        run. With `Architecture.roles`, the targets of `rules` are roles, and must fill each once.
        """
        if self.settings.get("model_type") in _FLOAT32_ONLY:
            self._refuse_half_precision()
        if roles is not None:
            rules = resolve_roles(rules, roles, self.refusals)
        plan = self.attempt = make_plan(tensors, rules, self.settings, self.refusals)
        self.refusals.raise_if_any()
        self.settings.check_spelling()
        plan = self._with_edits(plan)
        if reference:
            hints = {key: hint.value for key, hint in self.hints.items()}
            request = {**reference.request, **self.request, "hints": hints}
            reference = replace(reference, request=request)
        remedies = alias_remedies(target) | self.fine_tuning
        self.warnings += warnings_for(remedies, target)
        target = replace(
            target,
            dtype=self.recipe.dtype,
            config_keys=tuple(self.settings),
            overridden=tuple(self.recipe.set),
            fine_tuning=remedies,
        )
        return Conversion(
            self.companions.checkpoint,
            origin,
            task,
            plan,
            self.settings,
            target,
            reference and mirrored(reference, self.texts.copies),
            self.sources,
            self.files,
            tuple(dict.fromkeys(map(_as_text, self.unproved))),
            tuple(dict.fromkeys(map(_as_text, self.notes))),
            tuple(self.left_out),
            tuple(self.texts.misread),
            self.hints,
            tuple(dict.fromkeys(map(_as_text, self.warnings))),
            user_dir=self.user_dir,
            edits=self.edits,
            weight_files=self.weight_files,
        )

    def _refuse_half_precision(self) -> None:
        if (dtype := self.recipe.dtype) not in (None, "float32"):
            self.refusals.add(
                f"loaded as {dtype}, this model fails on any input, because its class in "
                "transformers 5 keeps some of its tensors in float32",
                hint="leave --dtype out, and cast the model with .to() once it is loaded",
            )

    def _with_edits(self, plan: Plan) -> Plan:
        """Account for the dropped tensors, and offer the edits to a reference that needs them."""
        if (edited := self.edited) is None:
            if self.edits:
                name = self.companions.checkpoint.name
                raise UsageError(f"the tensors of {name} cannot be renamed or dropped")
            return plan
        if edited.renamed:
            self.hint(
                RENAMES,
                {"names": edited.renamed, "steps": [asdict(step) for step in edited.steps]},
                "which part each renamed or rearranged tensor plays: the original was told",
                is_needed=False,
            )
        if not edited.dropped:
            return plan
        doubt = "that the model does without the tensors that the user dropped"
        self.hint(DROPS, list(edited.dropped), doubt, is_needed=False)
        return replace(plan, dropped={BY_USER: list(edited.dropped.values()), **plan.dropped})


def _as_text(words: str) -> str:
    """The bytes of a file's name that the locale could not decode, read as UTF-8."""
    return words.encode(errors="surrogateescape").decode(errors="replace")


def json_bytes(content: Mapping[str, Any]) -> bytes:
    """The content of a JSON file for `Draft.files`, with its keys sorted."""
    if key := next((key for key, value in content.items() if holds_nan(value)), None):
        raise SourceError(
            f"{key} is NaN, which JSON cannot hold",
            hint="give it a number, or remove it, in the source's JSON file",
        )
    return (json.dumps(dict(sorted(content.items())), indent=2, ensure_ascii=False) + "\n").encode()
