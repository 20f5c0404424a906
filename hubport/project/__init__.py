"""`hubport.yaml`: a project's models, and the job that it describes for each."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from hubport.document import Item, did_you_mean
from hubport.errors import UsageError
from hubport.location import HUB_ID, scheme_of
from hubport.project.entries import Entry, NamedSource
from hubport.recipe import Delivery, Recipe

FILE_NAME = "hubport.yaml"
VERSION = "1"


@dataclass(frozen=True)
class Job:
    """The arguments of `convert` and `publish` for one model."""

    source: str | None
    recipe: Recipe
    delivery: Delivery
    workflow: Mapping[str, Any]
    """`runs-on` and `requirements`, which only a workflow reads."""


@dataclass(frozen=True)
class Project:
    models: Mapping[str, Entry] = field(default_factory=dict)
    sources: Mapping[str, NamedSource] = field(default_factory=dict)

    @classmethod
    def load(cls, path: str | os.PathLike[str] = FILE_NAME) -> Self:
        root = Item.read(Path(path), if_absent="`hubport init` writes one")
        _check_version(root)
        top = root.mapping(("version", "defaults", "sources", "models"))

        def section(name: str) -> dict[str, Item]:
            return top[name].mapping() if name in top else {}

        sources = {name: NamedSource.read(item) for name, item in section("sources").items()}
        defaults = Entry.read(top["defaults"], sources) if "defaults" in top else Entry()
        models = {}
        for repo, item in section("models").items():
            if not HUB_ID.fullmatch(repo):
                raise item.mistake(f"{repo} is not a Hub repo such as org/model")
            models[repo] = Entry.read(item, sources).over(defaults)
        return cls(models, sources)

    def require(self, repo: str) -> None:
        if repo not in self.models:
            raise UsageError(f"{FILE_NAME} has no {repo}", hint=did_you_mean(repo, self.models))

    def job(
        self,
        repo: str | None = None,
        source: str | None = None,
        recipe: Recipe | None = None,
        delivery: Delivery | None = None,
    ) -> Job:
        """The file's options for `repo`, if it has any, overridden by the arguments."""
        given = Entry(
            source,
            recipe.model_dump(exclude_unset=True) if recipe else {},
            delivery.model_dump(exclude_unset=True) if delivery else {},
        )
        entry = given.over(self.models.get(repo or "", Entry()))
        options, location = dict(entry.recipe), entry.source
        if location:
            named = self._resolve(location)
            location, options["sha256"] = named.location, options.get("sha256") or named.sha256
        tokenizers = [self._resolve(each) for each in options.get("tokenizer", ())]
        options["tokenizer"] = [
            f"{each.location}#sha256={each.sha256}" if each.sha256 else each.location
            for each in tokenizers
        ]
        return Job(location, Recipe(**options), Delivery(**entry.delivery), entry.workflow)

    def _resolve(self, location: str) -> NamedSource:
        if scheme_of(location) != "named":
            return NamedSource(location)
        name = location.partition(":")[2]
        if name not in self.sources:
            raise UsageError(
                f"{FILE_NAME} has no source named {name}", hint=did_you_mean(name, self.sources)
            )
        return self.sources[name]


def _check_version(root: Item) -> None:
    """Checked first, since another version may have other keys."""
    version = root.mapping().get("version")
    if version is None:
        raise root.mistake(f"the file must start with `version: {VERSION}`")
    if version.text() != VERSION:
        raise version.mistake(
            f"this hubport reads version {VERSION}, not {version.text()}", hint="upgrade hubport"
        )
