"""The conventions by which transformers named Keras variables after PyTorch's."""

from collections.abc import Iterator

from hubport.sdk.keras import CLASS_SCOPE

_LEAVES = {
    "kernel": "weight",
    "embeddings": "weight",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
    "depthwise_kernel": "depthwise.weight",
    "pointwise_kernel": "pointwise.weight",
}


def spellings(variable: str) -> Iterator[str]:
    """The PyTorch names that a variable may have, the likeliest first."""
    *scopes, leaf = (part.rpartition("___")[2] for part in variable.split("/"))
    # The first scope is the Keras model's own name, except for what is built outside it.
    # A model that was built inside another has that one's name before its own.
    inner = [
        scopes[at + 1 :] for at, scope in enumerate(scopes) if at and CLASS_SCOPE.fullmatch(scope)
    ]
    for kept in (scopes[1:], scopes, *inner):
        for last in dict.fromkeys((_LEAVES.get(leaf, leaf), leaf)):
            yield ".".join(filter(None, [*kept, last])).replace("_._", ".")
