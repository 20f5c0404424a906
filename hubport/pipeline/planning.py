"""From what the user typed to a planned conversion."""

import json
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from hubport.conversion import generation_defaults
from hubport.conversion.companions import Fetch
from hubport.conversion.draft import Conversion
from hubport.conversion.file_kinds import kind_of
from hubport.conversion.mapping_file import with_mapping
from hubport.document import did_you_mean
from hubport.errors import UsageError
from hubport.location import HUB_ID, Location, local_path, scheme_of
from hubport.manifest import Manifest
from hubport.mapping.settings import Settings
from hubport.output import Output
from hubport.pipeline.deciding import decided
from hubport.progress import SILENT, Progress
from hubport.pull import Pulled, pull
from hubport.recipe import NO_TOKENIZER, Recipe
from hubport.registry import plan_conversion
from hubport.targets import LIBRARIES
from hubport.tokenization.text import read_json
from hubport.tokenization.tokenizer import AS_WRITTEN

DEFAULT_RECIPE = Recipe()
LIKENESS = 0.75
MOST_SUGGESTED = 3


def plan(
    source: Location | Pulled, recipe: Recipe, progress: Progress = SILENT, *, may_run: bool = True
) -> Output:
    """Where `--as` leaves a few answers, parity chooses among them if the original `may_run`."""
    with with_mapping(recipe) as whole:
        if not isinstance(source, Pulled):
            source = pull(source, sha256=recipe.sha256, progress=progress)
        attempt = partial(_plan, source, progress=progress)
        return decided(attempt, whole, progress) if may_run and whole.verify else attempt(whole)


def pull_companions(recipe: Recipe, progress: Progress) -> tuple[list[Path], Fetch, Path | None]:
    """What `--tokenizer` names, a way to fetch more, and what `--base` names."""
    tokenizers = [_pull_tokenizer(at, progress) for at in recipe.tokenizer if at != NO_TOKENIZER]
    base = _pull_base(recipe.base, progress) if recipe.base else None
    return tokenizers, partial(_fetch_vocabulary, progress), base


def _plan(source: Pulled, recipe: Recipe, progress: Progress) -> Output:
    tokenizers, fetch, base = pull_companions(recipe, progress)
    with progress.step("Reading the checkpoint"):
        conversion = plan_conversion(source.path, recipe, tokenizers, fetch, base)
    _refuse_pointless_flags(recipe, conversion, tokenizers)
    if base and not any(path.is_relative_to(base) for path in conversion.sources.values()):
        raise UsageError(f"--base does not apply to this {conversion.origin} model; leave it out")
    warnings = (*conversion.warnings, *_unread_overrides(conversion.settings))
    conversion = replace(conversion, warnings=warnings)
    if recipe.generation:
        conversion = generation_defaults.with_defaults(conversion, recipe.generation)
        _check_generation(conversion, recipe)
    replan = partial(_plan, source, progress=SILENT)
    return _with_earlier_doubts(Output(conversion, recipe, pulled=source.record, replan=replan))


def _check_generation(conversion: Conversion, recipe: Recipe) -> None:
    """By the rules with which transformers saves them, or no fine-tuned copy could be saved."""
    from hubport.sdk.transformers.files import host_transformers

    with host_transformers() as transformers:
        known = transformers.GenerationConfig().to_dict().keys()
        for key in recipe.generation.keys() - known:
            raise UsageError(f"--generation {key}: no such setting", hint=did_you_mean(key, known))
        try:
            settings = json.loads(conversion.files[generation_defaults.NAME])
            transformers.GenerationConfig(**settings).validate(strict=True)
        except (ValueError, TypeError) as error:
            raise UsageError(f"--generation: {' '.join(str(error).split())}") from None


def plan_in_place(
    repo: str, recipe: Recipe, progress: Progress, *, replace_weights: bool
) -> Output:
    """A repo in transformers' layout keeps its config and tokenizer, and is verified with them."""
    from hubport.hub.download import VOCABULARY_FILES
    from hubport.pull.hub import pull_own_checkpoint

    with progress.step(f"Downloading the checkpoint in {repo}"):
        source = Pulled(*pull_own_checkpoint(repo, replace=replace_weights, progress=progress))
    output = plan(source, recipe, progress)
    recipe = output.recipe  # with the settings of a mapping file
    has_own_config = output.conversion.sources.get("config.json") == source.path / "config.json"
    is_changed = recipe.set or recipe.labels or recipe.tokenizer or output.conversion.misread
    misleads = (_has_another_head, _loads_otherwise, _generates_otherwise, _tokenizes_otherwise)
    if not has_own_config or is_changed or any(test(output) for test in misleads):
        return output
    paths = (path for pattern in VOCABULARY_FILES for path in source.path.glob(pattern))
    renewed = {path.name for path in recipe.card.files}
    kept = (path for path in paths if ".index." not in path.name and path.name not in renewed)
    return replace(output, kept={path.name: path.read_bytes() for path in kept})


def _loads_otherwise(output: Output) -> bool:
    """Whether the repo's config would load the weights in another dtype than was asked for."""
    config = read_json(output.conversion.sources["config.json"])
    stored = next(
        (tensor.dtype.name for tensor in output.tensors.values() if tensor.is_float), None
    )
    loaded = config.get("dtype") or config.get("torch_dtype") or stored
    return loaded not in ("float32", output.recipe.dtype)


def _generates_otherwise(output: Output) -> bool:
    """Whether transformers 5 would misread the repo's generation settings, or fail to save them."""
    name, conversion = "generation_config.json", output.conversion
    if name not in conversion.files:
        return False
    own = read_json(conversion.sources[name]) if name in conversion.sources else {}
    written = json.loads(conversion.files[name])
    return any(own.get(key) != written.get(key) for key in own | written if not key.startswith("_"))


def _tokenizes_otherwise(output: Output) -> bool:
    """Whether the conversion had to repair the tokenizer, which transformers 5 would misread."""
    files, sources = output.conversion.files, output.conversion.sources

    def is_changed(name: str) -> bool:
        return name not in sources or json.loads(files[name]) != read_json(sources[name])

    config = json.loads(files.get("tokenizer_config.json", "{}"))
    if config.get("tokenizer_class") == AS_WRITTEN and is_changed("tokenizer_config.json"):
        return True
    return "tokenizer.json" in files and is_changed("tokenizer.json")


def _has_another_head(output: Output) -> bool:
    """A pipeline builds the class that config.json names, and fills a missing head at random."""
    recipe, conversion = output.recipe, output.conversion
    if not (recipe.task or recipe.part or "architectures" in conversion.hints):
        return False  # the config itself chose the class
    own, settings = read_json(conversion.sources["config.json"]), conversion.settings
    if len(own.get("id2label") or ()) != len(settings.get("id2label") or ()):
        return True
    return bool(stated := own.get("architectures")) and stated != settings.get("architectures")


def _refuse_pointless_flags(recipe: Recipe, conversion: Conversion, tokenizers: list[Path]) -> None:
    """A flag that does nothing would leave its user with a wrong belief about the result."""
    doubtful = {
        "--labels": recipe.labels and "id2label" not in conversion.settings,
        "--also": recipe.also,
        "--class": recipe.model_class,
        "--inputs": recipe.inputs,
        "--metadata": recipe.metadata,
    }
    for flag, value in doubtful.items():
        if value and flag not in LIBRARIES[conversion.target.library].flags:
            raise UsageError(f"{flag} does not apply to this {conversion.origin} model")
    used = {path.resolve() for path in conversion.sources.values()}
    for path in tokenizers:
        if path.is_file() and path.resolve() not in used:
            what = kind.value if (kind := kind_of(path)) else "no vocabulary that hubport knows"
            raise UsageError(
                f"--tokenizer {path} is {what}, and this {conversion.origin} model does not use it",
                hint="leave that --tokenizer out",
            )


def _unread_overrides(settings: Settings) -> Iterator[str]:
    """A warning for each key that neither the family nor the config's class knows."""
    if not (unknown := settings.unknown_overrides):
        return  # without importing transformers, which takes seconds
    known = settings.known | _config_keys(settings.get("model_type"))
    for key in (key for key in unknown if key not in known):
        nearest = " or ".join(_nearest(key, known))
        yield (
            f"--set {key} is written to config.json, but neither hubport nor the model's class "
            f"reads it.{f' Did you mean {nearest}?' if nearest else ''}"
        )


def _nearest(key: str, known: set[str]) -> list[str]:
    """Whole keys first, then their words: one class's `dropout` is another's `hidden_dropout`."""
    names = sorted(name for name in known if not name.startswith("_"))
    by_word = (name for name in names if get_close_matches(key, name.split("_"), cutoff=LIKENESS))
    return get_close_matches(key, names, n=1, cutoff=LIKENESS) or list(by_word)[:MOST_SUGGESTED]


def _config_keys(model_type: str | None) -> set[str]:
    from hubport.sdk.transformers.files import host_transformers

    with host_transformers() as transformers:
        config_class = transformers.PreTrainedConfig
        if model_type in transformers.CONFIG_MAPPING:
            config_class = transformers.CONFIG_MAPPING[model_type]
        names = {
            *dir(config_class),
            *config_class.__dataclass_fields__,
            *config_class.attribute_map,
        }
        return {name for name in names if not callable(getattr(config_class, name, None))}


def _with_earlier_doubts(output: Output) -> Output:
    """Matching an earlier conversion proves no more than that conversion had proved."""
    conversion = output.conversion
    folder = conversion.checkpoint.parent
    earlier = Manifest.find(folder)
    if earlier is None or conversion.checkpoint.name not in earlier.files:
        return output
    note = f"The source is itself a conversion, from {earlier.model.origin}"
    if earlier.verdict != "passed" or earlier.changed_files(folder):
        note += ", and is unverified or was changed since. So this one is unverified too"
        output = replace(output, recipe=output.recipe.model_copy(update={"verify": False}))
    notes = (*conversion.notes, f"{note}.")
    unproved = (*earlier.model.unproved, *conversion.unproved)
    warnings = tuple(dict.fromkeys((*earlier.model.warnings, *conversion.warnings)))
    conversion = replace(conversion, notes=notes, unproved=unproved, warnings=warnings)
    return replace(output, conversion=conversion)


def _pull_base(location: str, progress: Progress) -> Path:
    path = _pull_tokenizer(location, progress, "--base")
    if path.is_file() and path.name != "config.json":
        raise UsageError(f"--base takes a model's folder or Hub repo, and {path.name} is a file")
    return path if path.is_dir() else path.parent


def _pull_tokenizer(location: str, progress: Progress, flag: str = "--tokenizer") -> Path:
    if scheme_of(location) or local_path(location):
        return pull(location, progress=progress).path
    if not HUB_ID.fullmatch(location):
        raise UsageError(f"{flag} {location} is neither a path nor a Hub repo such as org/model")
    return _fetch_vocabulary(progress, location)


def _fetch_vocabulary(progress: Progress, repo: str) -> Path:
    from hubport.hub.download import download_vocabulary

    return download_vocabulary(repo, progress)
