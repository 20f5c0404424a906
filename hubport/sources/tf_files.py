"""The files around a TensorFlow checkpoint: its graph, and which of the others are its own."""

from dataclasses import replace
from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats import tf_paths
from hubport.formats.tf_graph import Graph, read_meta_graph, read_saved_model


def read_graph(prefix: Path, draft: Draft) -> tuple[Path | None, Graph]:
    """The file that holds a TF1 checkpoint's graph, and that graph. It is empty without one."""
    if (path := tf_paths.graph_file_of(prefix)) is None:
        return None, Graph({})
    draft.depend_on(path)
    if path.name == tf_paths.SAVED_MODEL_AS_TEXT:
        draft.notes.append(
            f"The graph in {path.name} is text, which only the reference reads. "
            "If parity fails in the first layer, try --set hidden_act=gelu."
        )
        return path, Graph({})
    read = read_saved_model if path.name == tf_paths.SAVED_MODEL else read_meta_graph
    try:
        return path, read(path)
    except SourceError as fault:
        raise SourceError(
            fault.message,
            hint="download or copy it again, or remove it to convert without the graph",
        ) from fault


def include_saved_model(draft: Draft) -> None:
    """Look for companions all through a SavedModel, whichever of its files SOURCE names."""
    companions = draft.companions
    if folder := _saved_model_folder(draft):
        is_whole = folder.resolve().is_relative_to(companions.source.resolve())
        draft.companions = replace(
            companions,
            source=companions.source if is_whole else folder,
            given=[*companions.given, folder / "assets", folder / "assets.extra"],
        )


def is_own(path: Path, draft: Draft) -> bool:
    """Whether a file came with the checkpoint, as one that `--tokenizer` supplies did not."""
    # The file itself is not resolved: in a download cache, each is a link to somewhere else.
    folder, companions = path.parent.resolve(), draft.companions
    is_beside = folder == companions.checkpoint.parent.resolve()
    return is_beside or folder.is_relative_to(companions.source.resolve())


def _saved_model_folder(draft: Draft) -> Path | None:
    checkpoint = draft.companions.checkpoint
    if checkpoint.name in (tf_paths.SAVED_MODEL, tf_paths.SAVED_MODEL_AS_TEXT):
        return checkpoint.parent
    return graphs.parent if (graphs := tf_paths.saved_model_of(checkpoint)) else None
