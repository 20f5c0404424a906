"""The files that tell each library the same thing, since none reads another's.

colbert-ai reads artifact.metadata, and the projection among the weights. sentence-transformers and
PyLate read modules.json, config_sentence_transformers.json, and the projection in 1_Dense/.
"""

import json

import numpy as np
from safetensors.numpy import save

from hubport.sdk import Draft, SourceError, Tensor, dtype_named, json_bytes
from hubport.sdk.rules import cast

from .checkpoint import METADATA, PROJECTION
from .tokenizer import Tokens
from .trainers import EXPANDS, PUBLISHED

_DENSE = "1_Dense"
_MODULES = [
    {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
    {"idx": 1, "name": "1", "path": _DENSE, "type": "pylate.models.Dense.Dense"},
]


def add_settings(tokens: Tokens, draft: Draft) -> None:
    settings = draft.settings
    draft.files[METADATA] = json_bytes({key: settings[key] for key in PUBLISHED if key in settings})
    draft.files["modules.json"] = f"{json.dumps(_MODULES, indent=2)}\n".encode()
    draft.files["sentence_bert_config.json"] = json_bytes(
        {"max_seq_length": settings["doc_maxlen"], "do_lower_case": False}
    )
    # PyLate applies a prompt unasked only if it is the default one, and then to both sides.
    # sentence-transformers puts the marker before the two that are named after a side.
    prompts = {
        "prompts": dict.fromkeys(("query", "document"), tokens.prompt),
        "default_prompt_name": "document",
    }
    draft.files["config_sentence_transformers.json"] = json_bytes(
        {
            "model_type": "ColBERT",
            "similarity_fn_name": "MaxSim",
            "query_prefix": tokens.query_marker,
            "document_prefix": tokens.document_marker,
            "query_length": settings["query_maxlen"],
            "document_length": settings["doc_maxlen"],
            EXPANDS: settings.get(EXPANDS, True),
            "attend_to_expansion_tokens": settings["attend_to_mask_tokens"],
            "skiplist_words": tokens.skipped,
            **(prompts if tokens.prompt else {}),
        }
    )


def add_projection(projection: Tensor, draft: Draft) -> None:
    if len(projection.shape) != 2 or not projection.is_float:
        raise SourceError(f"{PROJECTION} is no matrix of floats")
    if draft.recipe.dtype:
        projection = cast(projection, dtype_named(draft.recipe.dtype))
    # The values of the copy among the weights, in the one dtype that holds any of them exactly.
    values = np.ascontiguousarray(projection.read(), dtype=np.float32)
    draft.files[f"{_DENSE}/model.safetensors"] = save({PROJECTION: values}, {"format": "pt"})
    draft.files[f"{_DENSE}/config.json"] = json_bytes(
        {
            "in_features": values.shape[1],
            "out_features": values.shape[0],
            "bias": False,
            "activation_function": "torch.nn.modules.linear.Identity",
        }
    )
