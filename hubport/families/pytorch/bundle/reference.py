"""The original of a bundle: the user's class, built from the file as torch itself reads it."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import cast

from hubport.reference.workers import devices, edits, spill, torch_loading, user_code
from hubport.reference.workers.kit import Batch, File, Recording, RefusedError, Request, serve
from hubport.reference.workers.mapped_class import MappedClass


class BundleRequest(Request):
    checkpoint: File
    model_class: str
    """As `module:Class`."""
    inputs: str | None
    """A file, or `module:function`. None only in a conversion that is never verified."""
    folder: File
    """Where the user's modules are imported from."""


class BundleClass:
    def __init__(self, request: BundleRequest) -> None:
        self.inputs, self.folder = cast(str, request["inputs"]), Path(request["folder"])
        model_class = user_code.import_named(request["model_class"], self.folder)
        saved = torch_loading.load_restricted(request["checkpoint"])
        construct = partial(model_class, **saved["init_kwargs"])
        with user_code.seeded():
            on_disk = spill.current and MappedClass(construct, spill.current)
            self.model = (on_disk.model if on_disk else construct()).eval()
        load = on_disk.load if on_disk else partial(self.model.load_state_dict, strict=True)
        try:
            load(edits.fitted(self.model, saved["model_state_dict"]))
        except RuntimeError as misfit:
            raise RefusedError(" ".join(str(misfit).split())) from None

    def record(self) -> Recording:
        calls = devices.beside(user_code.make_calls(self.inputs, self.folder), self.model)
        batches = [Batch({}, user_code.run(self.model, call)) for call in calls]
        return Recording(f"{type(self.model).__name__}, built from the original file", [], batches)

    def round_weights(self, dtype: str) -> None:
        torch_loading.round_weights(self.model, dtype)


def _uncover_hubport() -> None:
    """The user's module may import the real hubport, which the worker's copy of it hides."""
    sys.path.remove(str(Path.cwd()))
    for name in [name for name in sys.modules if name.partition(".")[0] == "hubport"]:
        del sys.modules[name]


if __name__ == "__main__":
    _uncover_hubport()
    serve(devices.on_device(BundleClass, maps_itself=True))
