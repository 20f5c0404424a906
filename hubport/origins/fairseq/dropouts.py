"""The dropout inside a feed-forward block, which has had two names."""

from hubport.origins.fairseq.checkpoint import Options


def activation_dropout_option(options: Options) -> str:
    """fairseq falls back on the old name wherever the new one is zero or unset."""
    is_old = options.get("relu_dropout") and not options.get("activation_dropout")
    return "relu_dropout" if is_old else "activation_dropout"
