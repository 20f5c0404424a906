"""The Action's inputs, which arrive as `WITH_…` variables and never pass through a shell."""

import os
import re
import shlex
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

from hubport.errors import UsageError
from hubport.location import HUB_ID
from hubport.manifest import MANIFEST_NAME

_PREFIX = "WITH_"
_SEVERAL = re.compile(r"(\w[\w.-]*(/[\w.*?\[\]-]+)?(\s+|$))+", re.ASCII)
"""Repos, patterns or an organisation. None can pass for a flag."""


@dataclass(frozen=True)
class Inputs:
    command: str
    model: str
    from_: str
    out: str
    config: str
    args: str
    oidc: str
    release: str
    dry_run: str
    fingerprint: str
    hf_token: str = field(repr=False)
    github_token: str = field(repr=False)

    @classmethod
    def read(cls) -> Self:
        names = (_PREFIX + each.name.rstrip("_").upper() for each in fields(cls))
        return cls(*(os.environ.get(name, "").strip() for name in names))

    def arguments(self) -> list[str]:
        """The arguments of the `hubport` command."""
        takes_several = self.command in ("publish", "scan")
        form = _SEVERAL if takes_several else HUB_ID
        if self.model and not form.fullmatch(self.model):
            raise UsageError(f"the input model is {self.model!r}, not a Hub repo such as org/model")
        try:
            more = shlex.split(self.args)
        except ValueError as error:
            raise UsageError(f"the input args cannot be split: {error}") from None
        command, *own = self._command()
        return [command, "--json", *_flag("config", self.config), *more, *own]

    def environment(self) -> dict[str, str]:
        """An input that is not given leaves the job's own variable as it is."""
        has_oidc = self._is_on("oidc")
        if (
            has_oidc
            and not HUB_ID.fullmatch(self.model)
            and self.command not in ("preflight", "tag")
        ):
            raise UsageError("oidc needs the input model", hint="its token is for one repo")
        given = {
            "HF_TOKEN": self.hf_token,
            "HF_OIDC_RESOURCE": self.model if has_oidc else "",
            "GITHUB_TOKEN": self.github_token,
            "HUBPORT_RELEASE": self.release,
        }
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(_PREFIX)}
        return inherited | {key: value for key, value in given.items() if value}

    def _command(self) -> list[str]:
        source, model = _flag("from", self.from_), self.model.split()
        pushing = [*source, *self._switch("dry-run")]
        match self.command:
            case "list" | "scan":
                return [self.command, *model]
            case "preflight":
                return ["preflight", *self._switch("dry-run"), *self._switch("oidc"), *model]
            case "tag":
                if self._is_on("dry-run"):
                    raise UsageError("tag has no dry run")
                return ["tag", *self._switch("oidc"), "--", self._tag(), *model]
            case "publish":
                return ["publish", *pushing, *self._switch("fingerprint"), *model]
            case "verify":
                self._require("model", self.model)
                return ["verify", *source, self.model]
            case "convert":
                self._require("out", self.out)
                self._require("model or from", self.model or self.from_)
                places = filter(None, [self.from_, self.out])
                flags = [*_flag("model", self.model), *self._switch("fingerprint")]
                return ["convert", *flags, "--", *places]
            case "push":
                self._require("model", self.model)
                self._require("from", self.from_)
                if not Path(self.from_, MANIFEST_NAME).is_file():
                    raise UsageError(
                        f"push takes a folder that convert wrote, with {MANIFEST_NAME}"
                    )
                return ["publish", *pushing, self.model]
        raise UsageError(
            f"the input command is {self.command!r}",
            hint="choose from publish, convert, verify, list, scan, preflight, push and tag",
        )

    def _tag(self) -> str:
        is_on_tag = os.environ.get("GITHUB_REF_TYPE") == "tag"
        tag = self.release or os.environ.get("HUBPORT_RELEASE", "")
        self._require("release", tag := tag or (os.environ["GITHUB_REF_NAME"] if is_on_tag else ""))
        return tag

    def _switch(self, name: str) -> list[str]:
        return [f"--{name}"] if self._is_on(name) else []

    def _is_on(self, name: str) -> bool:
        value: str = getattr(self, name.replace("-", "_"))
        if value not in ("true", "false", ""):
            raise UsageError(f"the input {name} is {value!r}, not true or false")
        return value == "true"

    def _require(self, name: str, value: str) -> None:
        if not value:
            raise UsageError(f"{self.command} needs the input {name}")


def _flag(name: str, value: str) -> list[str]:
    return [f"--{name}={value}"] if value else []
