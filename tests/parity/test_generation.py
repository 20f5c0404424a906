"""What excuses a difference in generated tokens, on a decoder that is built for each case."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BartConfig,
    BartForConditionalGeneration,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
)

from hubport.parity.generation import compare_generation
from hubport.reference.workers.recording import Batch, Generation, Probe, Recording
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


def translator(gap):
    """As `decoder`, with an encoder before it."""
    sizes = {"vocab_size": 6, "d_model": 16, "encoder_layers": 1, "decoder_layers": 1}
    config = BartConfig(**sizes, encoder_ffn_dim=2, decoder_ffn_dim=2)
    module = BartForConditionalGeneration(config).eval().requires_grad_(False)
    module.lm_head.weight.zero_()
    module.final_logits_bias[0] = torch.tensor([0, 0, 0, 0, 1, 1 - gap])
    return SimpleNamespace(module=module)


def judged_in_format_1(model, *outputs, text="e f"):
    """The original gave each of `outputs` for a text of its own, and decoded two ids as `text`."""
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate("abcdef")}, "a"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    model.tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="b")
    probes = [Probe(["d " * (n + 1)], [3] * (n + 1)) for n in range(len(outputs))]
    generations = [Generation(n, 2, ids, [BEST, SECOND], text) for n, ids in enumerate(outputs)]
    recording = Recording("", probes, [], generations=generations, format_version=1)
    findings = compare_generation(model, recording)
    return {check.name: check for check in findings.checks}, findings.exceptions


@pytest.mark.parametrize("build", [decoder, translator])
class TestFormat1:
    def test_equal_tokens_pass(self, build):
        checks, exceptions = judged_in_format_1(build(0.5), [BEST, BEST], [BEST, BEST])

        assert [check.passed for check in checks.values()] == [True, True]
        assert checks["generation"].detail == "2 of 2 texts equal, of 4 tokens in all"
        assert exceptions == []

    @pytest.mark.parametrize("wrong", [[BEST, SECOND], [BEST]])
    def test_another_token_or_length_fails(self, build, wrong):
        checks, _ = judged_in_format_1(build(1e-4), [BEST, BEST], [BEST, BEST], wrong)

        assert not checks["generation"].passed
        assert "the first to differ is 'd d d ', from token 1" in checks["generation"].detail

    @pytest.mark.parametrize(("equal", "passes"), [(2, True), (1, False)])
    def test_ties_are_excused_while_more_texts_are_equal(self, build, equal, passes):
        outputs = [[BEST, BEST]] * equal + [[BEST, SECOND]]
        checks, exceptions = judged_in_format_1(build(1e-6), *outputs)

        assert checks["generation"].passed == passes
        assert exceptions == ["a tie between the two likeliest next tokens: 1 texts"]

    def test_an_output_ends_at_its_closing_token(self, build):
        model = build(0.5)
        model.module.generation_config.eos_token_id = BEST

        assert judged_in_format_1(model, [BEST])[0]["generation"].passed

    def test_other_words_fail_the_decoding(self, build):
        checks, _ = judged_in_format_1(build(0.5), [BEST, BEST], text="e e")

        assert (checks["generation"].passed, checks["decoding"].passed) == (True, False)
