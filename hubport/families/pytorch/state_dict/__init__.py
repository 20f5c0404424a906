"""The state dict of a transformers model, as `torch.save` or Lightning wrote it."""

from dataclasses import replace

from hubport.families.pytorch.transformers import FAMILY as FOLDER

FAMILY = replace(
    FOLDER,
    name="state_dict",
    matches=lambda checkpoint: bool(checkpoint.tensors),
    is_fallback=True,
    takes="a state dict or Lightning file of a transformers model",
    becomes="the class that its tensors fit",
    reference="transformers, on the file's tensors",
    page="state-dicts.md",
)
