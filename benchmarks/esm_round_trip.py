"""Real weights, there and back: ESM-2 from the Hub → fair-esm's files → hubport.

python -m benchmarks.esm_round_trip facebook/esm2_t6_8M_UR50D WORK
"""

import json
import re
import sys
from pathlib import Path

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from benchmarks.measure import measure
from forge.fairseq_esm import save_esm2

UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQL<mask>DGRTLSDYNIQKESTLHLVLRLRGG"
NAMES = {
    r"^esm\.embeddings\.word_embeddings": "embed_tokens",
    r"^esm\.encoder\.layer\.": "layers.",
    r"^esm\.(encoder\.)?": "",
    r"attention\.self\.([qkv])\w+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"attention\.LayerNorm": "self_attn_layer_norm",
    r"intermediate\.dense": "fc1",
    r"output\.dense": "fc2",
    r"LayerNorm": "final_layer_norm",
    r"lm_head\.decoder": "lm_head",
}


def save_as_fair_esm(theirs, path):
    import esm

    config, weights = theirs.config, {}
    for name, tensor in theirs.state_dict().items():
        for old, new in NAMES.items():
            name = re.sub(old, new, name)
        weights[name] = tensor
    frequencies, layers = weights.pop("rotary_emb.inv_freq"), config.num_hidden_layers
    weights |= {f"layers.{n}.self_attn.rot_emb.inv_freq": frequencies for n in range(layers)}
    model = esm.ESM2(layers, config.hidden_size, config.num_attention_heads)
    model.load_state_dict(weights)
    save_esm2(model, path)


def predictions(model, tokenizer):
    inputs = tokenizer(UBIQUITIN, return_tensors="pt")
    with torch.no_grad():
        residue = model(**inputs).logits[inputs.input_ids == tokenizer.mask_token_id].argmax(-1)
        return tokenizer.decode(residue), model.predict_contacts(
            inputs.input_ids, inputs.attention_mask
        )


def load(name):
    model = AutoModelForMaskedLM.from_pretrained(name, attn_implementation="eager")
    return model, AutoTokenizer.from_pretrained(name)


def main(original, work):
    theirs = load(original)
    save_as_fair_esm(theirs[0], source := work / "fair-esm/esm2.pt")
    run = measure(
        [sys.executable, "-m", "hubport", "convert", source, work / "converted", "--json"]
    )
    print(f"convert: {run}, verdict {json.loads(run.stdout)['verdict']}")
    (residue, contacts), expected = predictions(*load(work / "converted")), predictions(*theirs)
    assert residue == expected[0]
    assert torch.equal(contacts, expected[1])
    print(f"both fill the mask with {residue}, and predict the same contacts")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
