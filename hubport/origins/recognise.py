"""Hands a checkpoint to the origin that wrote it, which is imported only then."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hubport.errors import SourceError
from hubport.formats.tf_paths import SAVED_MODEL, SAVED_MODEL_AS_TEXT, saved_model_of
from hubport.origins.companions import Companions, Fetch
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.finding import TRANSFORMERS_WEIGHTS, find_checkpoint
from hubport.recipe import Recipe

Planner = Callable[[Path, Draft], Conversion]


def plan_conversion(
    source: Path, recipe: Recipe, tokenizers: Sequence[Path] = (), fetch: Fetch | None = None
) -> Conversion:
    """Work out the whole conversion from names and shapes, reading no tensor."""
    path = find_checkpoint(source)
    planners = (plan for pattern, plan in _PLANNERS.items() if path.match(pattern))
    draft = Draft(recipe, Companions(path, source, tokenizers, fetch))
    return next(planners, _plan_torch_file)(path, draft)


def _plan_torch_file(path: Path, draft: Draft) -> Conversion:
    from hubport.formats.torch_file import read_torch_file
    from hubport.origins import fairseq

    saved = read_torch_file(draft.depend_on(path))
    if fairseq.detect(saved):
        return fairseq.plan(path, saved, draft)
    from hubport.origins import bundle, colbert

    if bundle.detect(saved):
        return bundle.plan(path, saved, draft)
    if colbert.detect(saved):
        return colbert.plan_dnn(path, saved, draft)
    raise SourceError(
        f"{path.name} is a PyTorch file, but no checkpoint that hubport knows",
        hint="fairseq saves `model` with `args` or `cfg`; ColBERT saves `model_state_dict` with "
        "`arguments`, and a bundle with `init_kwargs`",
    )


def _plan_tf_bundle(index: Path, draft: Draft) -> Conversion:
    from hubport.formats.tf_bundle import read_bundle
    from hubport.formats.tf_objects import OBJECT_GRAPH
    from hubport.origins.tensorflow import tf1
    from hubport.origins.tensorflow.keras import model_garden, objects

    variables = read_bundle(index.with_suffix(""))
    if OBJECT_GRAPH not in variables.strings:
        if model_garden.recognises(variables.tensors):
            return model_garden.plan_name_based(variables, draft)
        return tf1.plan(variables, draft)
    graphs = saved_model_of(variables.prefix)
    folder = graphs.parent if graphs and graphs.name == SAVED_MODEL else None
    return objects.plan(variables, draft, saved_model=folder)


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


_PLANNERS: Mapping[str, Planner] = {
    "*.index": _plan_tf_bundle,
    SAVED_MODEL: _plan_saved_model,
    SAVED_MODEL_AS_TEXT: _plan_saved_model,
    "*.h5": _plan_h5,
    "*.h5.index.json": _plan_h5,
    **dict.fromkeys(TRANSFORMERS_WEIGHTS, _plan_transformers),
}
"""Any other file is taken for one that torch saved."""
