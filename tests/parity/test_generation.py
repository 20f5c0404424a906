"""What excuses a difference in generated tokens, on a decoder that is built for each case."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from hubport.parity.generation import compare_generation
from hubport.reference.workers.recording import Batch, Recording
from hubport.reference.workers.searches import Search

BEST, SECOND = 4, 5


def decoder(gap, **settings):
    """Whatever it reads, `BEST` has the logit 1 and `SECOND` one that is less by `gap`."""
    sizes = {"vocab_size": 6, "n_embd": 2, "n_layer": 1, "n_head": 1}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, tie_word_embeddings=False)
    module = GPT2LMHeadModel(config).eval().requires_grad_(False)
    module.transformer.ln_f.weight.zero_()
    module.transformer.ln_f.bias.copy_(torch.tensor([1.0, 0.0]))
    module.lm_head.weight[:, 0] = torch.tensor([0, 0, 0, 0, 1, 1 - gap])
    module.generation_config.update(**settings)
    return SimpleNamespace(module=module, inputs_of=lambda batch, _: batch.inputs)


def judged(model, ids, **fields):
    search = Search("generation", {}, [ids], batch=0, cut=len(ids), **fields)
    prompt = Batch({"input_ids": np.array([[1, 2]])}, {})
    return compare_generation(model, Recording("", [], [prompt], searches=[search]))


def test_equal_tokens_pass_and_are_counted():
    findings = judged(decoder(0.5), [BEST] * 3)

    assert (findings.passed, findings.exceptions) == (True, [])
    assert findings.coverage == {"generated tokens": 3}


def test_a_tie_within_the_tolerance_is_excused_and_reported():
    findings = judged(decoder(1e-6), [BEST, SECOND, BEST])

    assert findings.passed
    assert ["a tie" in exception for exception in findings.exceptions] == [True]


@pytest.mark.parametrize(("gap", "ids"), [(1e-4, [BEST, SECOND]), (1e-6, [SECOND, 3])])
def test_a_wider_gap_fails_and_so_does_a_fault_after_a_tie(gap, ids):
    assert not judged(decoder(gap), ids).passed


def test_the_folders_own_limit_stays_in_force():
    assert not judged(decoder(0.5, max_length=4), [BEST] * 3).passed


def test_an_id_that_the_original_lacks_must_be_barred_though_it_never_wins():
    with pytest.raises(ValueError, match="the token 5 can be generated"):
        judged(decoder(0.5), [BEST], outputs=SECOND)

    assert judged(decoder(0.5, suppress_tokens=[SECOND]), [BEST], outputs=SECOND).passed
