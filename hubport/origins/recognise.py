"""Finds the checkpoint in SOURCE and hands it to the origin that wrote it, imported only then."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hubport.errors import SourceError
from hubport.formats.tf_bundle import bundle_prefix, read_bundle
from hubport.formats.tf_objects import OBJECT_GRAPH
from hubport.formats.torch_file import read_torch_file
from hubport.origins.companions import Companions, Fetch, files_at
from hubport.origins.conversion import Conversion, Draft
from hubport.recipe import Recipe

Planner = Callable[[Path, Draft], Conversion]

_CHECKPOINT_DEPTH = 8
_SAVED_MODEL = "saved_model.pb"
_PICK_ONE = "give one as the source, or pick it from an archive with ARCHIVE#path=folder/file"
_NOT_MODELS = ("optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state*.pth", "*-of-*.h5")


def plan_conversion(
    source: Path, recipe: Recipe, tokenizers: Sequence[Path] = (), fetch: Fetch | None = None
) -> Conversion:
    """Work out the whole conversion from names and shapes, reading no tensor."""
    path = find_checkpoint(source)
    planners = (plan for pattern, plan in _PLANNERS.items() if path.match(pattern))
    draft = Draft(recipe, Companions(path, source, tokenizers, fetch))
    return next(planners, _plan_torch_file)(path, draft)


def find_checkpoint(source: Path) -> Path:
    """The one file that stands for the checkpoint in or at `source`."""
    if not source.is_dir():
        return _named_file(source)
    for depth in range(_CHECKPOINT_DEPTH):
        # Weights in transformers' own format count only where no original lies beside them.
        for patterns in (_ORIGINALS, _TRANSFORMERS_WEIGHTS):
            found = [path for glob in patterns for path in files_at(source, depth, glob)]
            found = [path for path in found if not any(map(path.match, _NOT_MODELS))]
            if found:
                is_one_model = len({path.parent for path in found}) == 1
                return (
                    found[0] if patterns is _TRANSFORMERS_WEIGHTS and is_one_model else _only(found)
                )
    raise SourceError(
        f"{source} holds no checkpoint",
        hint=f"hubport looks for {', '.join(_PLANNERS)}; give any other file by its path",
    )


def _named_file(source: Path) -> Path:
    if prefix := bundle_prefix(source):
        return Path(f"{prefix}.index")
    if not source.is_file():
        raise SourceError(f"{source} does not exist")
    return source


def _only(found: Sequence[Path]) -> Path:
    if len(found) == 1:
        return found[0]
    # Of the checkpoints of one TensorFlow run, the `checkpoint` file names the one in use.
    is_one_run = {(path.parent, path.suffix) for path in found} == {(found[0].parent, ".index")}
    if is_one_run and (state := found[0].with_name("checkpoint")).is_file():
        return _named_file(state)
    listed = "".join(f"\n  - {path}" for path in found)
    raise SourceError(f"there are several checkpoints:{listed}", hint=_PICK_ONE)


def _plan_torch_file(path: Path, draft: Draft) -> Conversion:
    from hubport.origins import bundle, colbert, fairseq

    saved = read_torch_file(draft.depend_on(path))
    if fairseq.wrote(saved):
        return fairseq.plan(path, saved, draft)
    if bundle.wrote(saved):
        return bundle.plan(path, saved, draft)
    if colbert.wrote(saved):
        return colbert.plan_dnn(path, saved, draft)
    raise SourceError(
        f"{path.name} is a PyTorch file, but no checkpoint that hubport knows",
        hint="fairseq saves `model` with `args` or `cfg`; ColBERT saves `model_state_dict` with "
        "`arguments`, and a bundle with `init_kwargs`",
    )


def _plan_tf_bundle(index: Path, draft: Draft) -> Conversion:
    from hubport.origins.tensorflow import research
    from hubport.origins.tensorflow.keras import model_garden, objects

    variables = read_bundle(index.with_suffix(""))
    if OBJECT_GRAPH not in variables.strings:
        if model_garden.recognises(variables.tensors):
            return model_garden.plan_name_based(variables, draft)
        return research.plan(variables, draft)
    folder = index.parent.parent
    is_saved_model = index.parent.name == "variables" and (folder / _SAVED_MODEL).is_file()
    return objects.plan(variables, draft, saved_model=folder if is_saved_model else None)


def _plan_saved_model(path: Path, draft: Draft) -> Conversion:
    return _plan_tf_bundle(path.parent / "variables/variables.index", draft)


def _plan_h5(path: Path, draft: Draft) -> Conversion:
    from hubport.origins.tensorflow.keras import h5

    return h5.plan(path, draft)


def _plan_transformers(path: Path, draft: Draft) -> Conversion:
    from hubport.origins import colbert

    if colbert.is_folder(path, draft):
        return colbert.plan_folder(path, draft)
    from hubport.origins import pytorch

    return pytorch.plan(path, draft)


_ORIGINALS: Mapping[str, Planner] = {
    "*.pt": _plan_torch_file,
    "*.pth": _plan_torch_file,
    "*.dnn": _plan_torch_file,
    "*.index": _plan_tf_bundle,
    _SAVED_MODEL: _plan_saved_model,
    "*.h5": _plan_h5,
    "*.h5.index.json": _plan_h5,
}
# In the order in which transformers prefers them.
_TRANSFORMERS_WEIGHTS: Mapping[str, Planner] = {
    "model.safetensors": _plan_transformers,
    "model.safetensors.index.json": _plan_transformers,
    "pytorch_model.bin": _plan_transformers,
    "pytorch_model.bin.index.json": _plan_transformers,
}
_PLANNERS = {**_ORIGINALS, **_TRANSFORMERS_WEIGHTS}
