"""The usual method: load the original, build the transformers model, copy the weights and save.

python -m benchmarks.usual xlmr|bert|colbert SOURCE OUT
"""

import os
import sys
from pathlib import Path

from hubport.reference import runtimes


def xlmr(source, out):
    """As the script that transformers 4 shipped, which also checks one sentence."""
    import torch
    from transformers import XLMRobertaConfig, XLMRobertaForMaskedLM

    from benchmarks.save_as_fairseq import NAMES
    from forge.fairseq_kit import fairseq

    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # fairseq predates that default
    original = fairseq.models.roberta.XLMRModel.from_pretrained(str(source)).eval()
    weights = original.model.encoder.state_dict()
    config = XLMRobertaConfig(
        vocab_size=len(weights["lm_head.bias"]),
        max_position_embeddings=514,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
    )
    model = XLMRobertaForMaskedLM(config).eval()
    for name, tensor in model.state_dict().items():
        for theirs, fairseqs in NAMES.items():
            name = name.replace(theirs, fairseqs)
        name = name.replace("lm_head.decoder", "lm_head")
        tensor.zero_() if "token_type" in name else tensor.copy_(weights[name])
    ids = original.encode("Hello world! cécé herlolip")[None]
    assert torch.allclose(model(ids).logits, original.model(ids)[0], atol=1e-3)
    model.save_pretrained(out)


def bert(source, out):
    sys.path.insert(0, str(runtimes.TENSORFLOW.install()))
    from transformers import BertConfig, BertForPreTraining, load_tf_weights_in_bert

    config = BertConfig.from_json_file(source / "bert_config.json")
    model = BertForPreTraining(config)
    load_tf_weights_in_bert(model, config, str(source / "bert_model.ckpt"))
    model.save_pretrained(out)


def colbert(source, out):
    sys.path.insert(0, str(runtimes.COLBERT.install()))
    import torch
    from transformers import BertConfig, BertModel

    model = BertModel(BertConfig())
    saved = torch.load(source, weights_only=False)["model_state_dict"]
    weights = {name.removeprefix("module.").removeprefix("bert."): w for name, w in saved.items()}
    model.linear = torch.nn.Linear(*reversed(weights["linear.weight"].shape), bias=False)
    weights.pop("embeddings.position_ids", None)
    model.load_state_dict(weights)
    model.save_pretrained(out)


if __name__ == "__main__":
    method = {"xlmr": xlmr, "bert": bert, "colbert": colbert}[sys.argv[1]]
    method(Path(sys.argv[2]), Path(sys.argv[3]))
