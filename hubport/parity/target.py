"""What parity needs to know about the converted side."""

from dataclasses import dataclass, field
from typing import Any, Literal

TARGET_FOLDER = "target"
"""Holds the tokenizer for a decoder's texts, where that is not the one for the encoder's."""

LibraryName = Literal["transformers", "sentence-transformers", "pytorch"]


@dataclass(frozen=True)
class Aliases:
    """Ids from `first` on stand for the original's unknown token, `unk`."""

    first: int
    unk: int


@dataclass(frozen=True)
class Correction:
    """What a class hardcodes and the original does otherwise, so that no file can mend it.

    The weights are proved with it corrected, and a warning says how far off the class is without.
    """

    cause: str
    """Follows "because the class", as in "fixes the norms' epsilon at 1e-5"."""
    module: str
    """The class of the modules to change, such as `LayerNorm`."""
    member: str
    """Their attribute that gets `value`, or with `argument` their method."""
    value: bool | int | float | str
    argument: str | None = None
    """The method's keyword argument that gets `value`, in the calls that pass `instead_of`."""
    instead_of: bool | int | float | str | None = None

    def __str__(self) -> str:
        name = f"{self.module}.{self.member}"
        if self.argument:
            return f"{name}({self.argument}={self.value!r}) for {self.instead_of!r}"
        return f"{name} = {self.value!r}"


@dataclass(frozen=True)
class Target:
    auto_class: str
    """The name in its library by which a user loads the folder."""
    aliases: Aliases | None = None
    absent_modules: tuple[str, ...] = ()
    """Modules that the class always builds, that the original lacks and that go uncompared."""
    library: LibraryName = "transformers"
    target_aliases: Aliases | None = None
    """Those of the tokenizer in `TARGET_FOLDER`."""
    has_extra_logits: bool = False
    """Whether the output is wider than the original's, also where there are no aliases."""
    dtype: str | None = None
    """The `--dtype` that the user asked for. The folder may load in no other but float32."""
    config_keys: tuple[str, ...] = ()
    """Those that the conversion writes. Any other in config.json was added by someone else."""
    overridden: tuple[str, ...] = ()
    """The config keys that the user set, in which the folder may differ from the original."""
    fine_tuning: dict[str, Any] = field(default_factory=dict)
    """What training needs beyond the usual, where transformers has no class that does without."""
    corrections: tuple[Correction, ...] = ()
    generation: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """For each key of `--generation`, the user's value and the one that it replaces."""
    is_audit: bool = False
    """Whether the folder is someone else's port, whose unused tensors are no fault."""
