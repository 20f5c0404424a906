"""`--also tf`: the converted model as `tf_model.h5`, judged against the same original."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hubport.hashing import sha256_of
from hubport.parity.outputs import compare_output
from hubport.parity.report import Check
from hubport.parity.target import Target
from hubport.progress import Progress
from hubport.recipe import Recipe
from hubport.reference.process import Reference, start_worker
from hubport.reference.runtimes import TENSORFLOW
from hubport.reference.workers.recording import Batch, Recording
from hubport.reference.workers.wire import KerasExportRequest


def add_tensorflow_weights(
    folder: Path, target: Target, recipe: Recipe, original: Recording | None, progress: Progress
) -> tuple[dict[str, str], list[Check]]:
    """Return the new files' hashes, and the checks of the model that was loaded back from them."""
    with TemporaryDirectory(dir=folder.parent) as name:
        scratch = Path(name)
        Recording("", [], _batches(original, folder) if original else []).save(scratch)
        request: KerasExportRequest = {
            "folder": folder,
            "scratch": scratch,
            "absent_modules": target.absent_modules,
            "max_shard_size": recipe.max_shard_size,
        }
        export = Reference(TENSORFLOW, "hubport.reference.workers.keras.export", request)
        with (
            start_worker(export, progress=progress) as worker,
            progress.step("Writing tf_model.h5"),
        ):
            replayed = Recording.load(worker.wait())
        written = [path.replace(folder / path.name) for path in sorted(scratch.glob("tf_model*"))]
    hashes = {path.name: sha256_of(path) for path in written}
    return hashes, _checks(replayed, original) if original else []


def _batches(original: Recording, folder: Path) -> list[Batch]:
    from hubport.parity.processors import with_processed_inputs  # late: it imports transformers

    return [with_processed_inputs(batch, original, folder) for batch in original.batches]


def _checks(replayed: Recording, original: Recording) -> list[Check]:
    tables = replayed.tables().items()
    checks = (compare_output(name, ours, original.outputs(name)) for name, ours in tables)
    return [check.model_copy(update={"name": f"TensorFlow {check.name}"}) for check in checks]
