"""transformers' side of each model: its classes, and the name and shape of each tensor by role.

Each module holds the architectures that share its layers, such as `bert.ROBERTA`. One that only a
single family becomes can be written in that family's folder, from the same parts.
"""

from hubport.architectures import bart, bert, deberta, funnel, gpt2, modernbert, t5, wav2vec2, xlnet
from hubport.architectures.architecture import (
    BARE,
    CAUSAL_LM,
    CLASSIFIER,
    MASKED_LM,
    SEQ2SEQ,
    Architecture,
    Config,
)

__all__ = ["Architecture", "bart", "bert", "deberta", "funnel", "gpt2", "t5", "wav2vec2", "xlnet"]
__all__ += ["BARE", "CAUSAL_LM", "CLASSIFIER", "MASKED_LM", "SEQ2SEQ", "Config", "modernbert"]
