"""Fetches from the Hub: a model to verify, a vocabulary, or a checkpoint to convert."""

import glob
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import HfApi, constants
from huggingface_hub.utils import disable_progress_bars, tqdm

from hubport.cache import cache_folder, check_free, free_bytes
from hubport.errors import UsageError
from hubport.hub.client import TransientHubError, ask_hub, check_repo_id
from hubport.hub.release import Identity
from hubport.hub.revision import RepoType, Revision, fetch_info, find_main
from hubport.manifest import EVIDENCE_NAME, MANIFEST_NAME
from hubport.progress import SILENT, Progress
from hubport.scratch import scratch_folder
from hubport.sources.weight_files import PICKLED, SAFETENSORS

# An allow-list, because pickles and code go by too many names to exclude them.
VOCABULARY_FILES = ["*.json", "*.txt", "*.model", "*.spm", "*.bpe", "*.codes", "*.jinja"]
_MODEL_FILES = [
    *VOCABULARY_FILES,
    "*.safetensors",
    "*.svg",
    EVIDENCE_NAME,
    "artifact.metadata",
    "README.md",
]
_COMPANIONS = [*VOCABULARY_FILES, "*artifact.metadata", "*checkpoint"]
# BPE codes have no suffix of their own: they end in a language, a number of merges or nothing.
_BPE_CODES = [
    *("*code", "*codes", "bpe.*[0-9]"),
    *(f"{stem}[._-]*" for stem in ("code", "codes", "bpecodes", "*[._-]code", "*[._-]codes")),
]
_CHECKPOINTS = ["*.h5", "*.index", "*.pt", "*.pth", "*.dnn"]
_FLAX_WEIGHTS = "*flax_model*.msgpack"
_OTHER_WEIGHTS = ("*.safetensors", "*pytorch_model*.bin", _FLAX_WEIGHTS, "*.ckpt")
_CHECKPOINT_PARTS = ["*.data-*-of-*", "*.meta", "*saved_model.pb"]
_TRAINING_STATE = ["*optimizer.pt", "*scheduler.pt", "*scaler.pt", "*rng_state*.pth"]
_NO_TEXT = [*_CHECKPOINTS, *_OTHER_WEIGHTS, "*.bin", "*.pkl", "*.py", "*.sh", "*.zip", "*.tar*"]

_temporary: ContextVar[Path | None] = ContextVar("downloads", default=None)


def download_model(
    repo: str,
    *,
    revision: str | None = None,
    pr: int | None = None,
    pickled: bool = False,
    progress: Progress = SILENT,
) -> Path:
    """A snapshot in the Hugging Face cache. It has no code, and no weights but safetensors.

    With `pickled`, a repo that has none of those gives its pytorch_model.bin.
    """
    if pr is not None:
        if revision is not None:
            raise UsageError("--pr and --revision both name a revision", hint="give only one")
        revision = f"refs/pr/{pr}"
    folder = _snapshot(repo, revision, _MODEL_FILES, progress)
    if pickled and not any((folder / name).exists() for name in SAFETENSORS):
        _snapshot(repo, folder.name, ["pytorch_model*.bin"], progress)
    manifest = folder / MANIFEST_NAME
    identity = Identity.parse(manifest.read_bytes()) if manifest.is_file() else None
    if also_written := _matching(identity.files if identity else (), ["*.h5"]):
        _snapshot(repo, folder.name, [glob.escape(name) for name in also_written], progress)
    return folder


def download_vocabulary(repo: str, progress: Progress = SILENT) -> Path:
    """The repo's tokenizer and config files, without its weights."""
    return _snapshot(repo, None, [*VOCABULARY_FILES, *_BPE_CODES], progress, ignored=_NO_TEXT)


def find_original(
    repo: str, *, replace: bool, progress: Progress = SILENT
) -> tuple[Revision, list[str]]:
    """The files of the checkpoint that `repo` holds, without what hubport made of it."""

    def look(api: HfApi) -> tuple[Revision, list[str]]:
        main = find_main(api, repo)
        return main, [name for name in main.files if not main.is_from_hubport(name)]

    check_repo_id(repo)
    main, theirs = ask_hub(f"look into {repo}", look, progress)
    if not holds_checkpoint(theirs):
        raise UsageError(f"{repo} holds no checkpoint to convert", hint="name one with --from")
    if not replace and _matching(theirs, SAFETENSORS):
        raise UsageError(
            f"{repo} has safetensors weights already", hint="--replace converts them anew"
        )
    converted = _matching(theirs, [MANIFEST_NAME, "*.safetensors*"])
    return main, source_files([name for name in theirs if name not in converted])


def holds_checkpoint(names: Collection[str]) -> bool:
    """Beside PyTorch's weights, those of Flax strand nobody, and may be of another step."""
    is_flax = _matching(names, [_FLAX_WEIGHTS]) and not _matching(names, ["pytorch_model*.bin"])
    return bool(_originals(names) or is_flax)


def holds_model(names: Collection[str]) -> bool:
    """Whether these files include weights that transformers 5 loads."""
    return any(name in names for name in (*SAFETENSORS, *PICKLED))


@contextmanager
def temporary_downloads() -> Iterator[None]:
    """What is downloaded from the Hub in the block is deleted after it."""
    (parent := cache_folder("hub")).mkdir(parents=True, exist_ok=True)
    with scratch_folder("hubport-downloads-", parent) as folder:
        token = _temporary.set(folder)
        try:
            yield
        finally:
            _temporary.reset(token)


def links_folder() -> Path:
    """Where the folders of links to downloaded files go."""
    return _temporary.get() or cache_folder("hub")


def source_files(names: Collection[str], *, weights: bool = True) -> list[str]:
    """The files that a conversion may need: one kind of weights, an original if there is one.

    An earlier conversion is fetched whole, with its manifest, so that it is recognised as one.
    """
    wanted = _matching(names, _COMPANIONS) | _bpe_codes(names)
    if not weights:
        return sorted(wanted)
    if originals := _originals(names):
        wanted |= originals | _matching(names, _CHECKPOINT_PARTS)
    if not originals or _matching(names, [MANIFEST_NAME, f"*/{MANIFEST_NAME}"]):
        kinds = (_matching(names, [kind]) for kind in _OTHER_WEIGHTS)
        wanted |= next(filter(None, kinds), set())
        wanted |= _matching(names, ["*.svg"])
    return sorted(wanted)


def link_files(revision: Revision, names: Sequence[str], folder: Path, progress: Progress) -> None:
    patterns = [glob.escape(name) for name in names]
    snapshot = _snapshot(
        revision.repo, revision.commit, patterns, progress, repo_type=revision.repo_type
    )
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not (folder / name).exists():
            (folder / name).unlink(missing_ok=True)  # a link into a cache that has moved
            with suppress(FileExistsError):  # another run is making the same link
                (folder / name).symlink_to(snapshot / name)


def _originals(names: Collection[str]) -> set[str]:
    return _matching(names, _CHECKPOINTS) - _matching(names, _TRAINING_STATE)


def _bpe_codes(names: Collection[str]) -> set[str]:
    alike = {name for name in names if any(map(PurePosixPath(name).match, _BPE_CODES))}
    return alike - _matching(alike, _NO_TEXT)


def _matching(names: Collection[str], patterns: Sequence[str]) -> set[str]:
    return {name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)}


def _snapshot(
    repo: str,
    revision: str | None,
    patterns: list[str],
    progress: Progress,
    ignored: Sequence[str] = (),
    repo_type: RepoType = "model",
) -> Path:
    def attempt(api: HfApi) -> Path:
        cache = Path(_temporary.get() or constants.HF_HUB_CACHE)
        download: Callable[..., Any] = partial(
            api.snapshot_download,
            repo,
            repo_type=repo_type,
            revision=revision,
            allow_patterns=patterns,
            ignore_patterns=list(ignored),
            cache_dir=cache,
            tqdm_class=_reporting_to(progress),
        )
        if constants.is_offline_mode():
            return Path(download())
        info = fetch_info(api, repo, repo_type, revision)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
        wanted = _matching(sizes, patterns) - _matching(sizes, ignored)
        # The client's own bars would fight with the step's for the terminal's last line.
        with disable_progress_bars():
            # Asking which files are cached takes a request for each, so it is done only if needed.
            if sum(sizes[file] for file in wanted) > free_bytes(cache):
                files = download(dry_run=True)
                lacking = sum(file.file_size for file in files if file.will_download)
                check_free(cache, lacking, f"downloading {name}")
            folder = Path(download())
        # When the Hub fails, the client quietly returns whichever snapshot it has cached.
        if folder.name != info.sha or not all((folder / file).exists() for file in wanted):
            raise TransientHubError(
                f"could not download the newest commit of {name}", hint="run the command again"
            )
        return folder

    check_repo_id(repo)
    name = f"{repo} at {revision}" if revision else repo
    return ask_hub(f"download {name}", attempt, progress)


def _reporting_to(progress: Progress) -> Any:
    """A progress bar for the client that draws nothing, and passes on its count of bytes."""

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            self._counts_bytes, self._count = options.get("unit") == "B", 0
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self._count += int(n or 0)
            if self._counts_bytes:
                progress.detail(f"{self._count / 1e6:,.0f} of {(self.total or 0) / 1e6:,.0f} MB")

    return Bar
