"""Generation as recordings of version 1 hold it: greedy, and to a length that the original set.

Published folders carry such recordings, and a re-check must give them the verdict that they had.
"""

from typing import NamedTuple

import torch

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings, first_difference
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.parity.token_ids import TEXT_SHOWN, compare_texts, describe_difference
from hubport.reference.workers import devices
from hubport.reference.workers.recording import Generation, Recording


class _Generated(NamedTuple):
    ids: list[int]
    scores: torch.Tensor
    """For each step, those of all tokens, after the generation config has changed them."""


def compare_generations(model: ConvertedModel, recording: Recording) -> Findings:
    if not (originals := recording.generations):
        return Findings()
    texts = [recording.probes[each.probe].text[0] for each in originals]
    if model.module.config.is_encoder_decoder:
        generated = _generate(model, texts, originals[0].limit)
    else:  # a batch would need its padding on the left, which fairseq never trained with
        pairs = zip(texts, originals, strict=True)
        generated = [_generate(model, [text], each.limit)[0] for text, each in pairs]
    equal, ties, wrong = 0, 0, []
    for text, ours, theirs in zip(texts, generated, originals, strict=True):
        if ours.ids == theirs.ids:
            equal += 1
        elif _is_tie(ours, theirs):
            ties += 1
        else:
            wrong.append(describe_difference(repr(text[:TEXT_SHOWN]), ours.ids, theirs.ids))
    tokens = sum(len(each.ids) for each in originals)
    detail = f"{equal} of {len(originals)} texts equal, of {tokens} tokens in all"
    if wrong:
        detail += f"; the first to differ is {wrong[0]}"
    findings = Findings.of("generation", not wrong and equal > ties, detail)
    if ties:
        findings.exceptions.append(f"a tie between the two likeliest next tokens: {ties} texts")
    decoded = (model.tokenizer.decode(each.words).strip() for each in originals)
    expected = [each.text.strip() for each in originals]
    findings += compare_texts("decoding", decoded, expected, "texts equal")
    return findings


def _generate(model: ConvertedModel, texts: list[str], limit: int) -> list[_Generated]:
    inputs = model.tokenizer(texts, padding=True, return_tensors="pt")
    with torch.inference_mode():
        # One token more than is compared: at the limit, the closing symbol may be forced.
        result = model.module.generate(
            **devices.beside(inputs, model.module),
            num_beams=1,
            do_sample=False,
            max_new_tokens=limit + 1,
            output_scores=True,
            return_dict_in_generate=True,
        )
    scores = torch.stack(result.scores, dim=1).cpu()
    closing = model.module.generation_config.eos_token_id
    rows = (row[:limit] for row in result.sequences[:, -scores.shape[1] :].tolist())
    closed = (row[: row.index(closing) + 1] if closing in row else row for row in rows)
    return [_Generated(ids, steps) for ids, steps in zip(closed, scores, strict=True)]


def _is_tie(ours: _Generated, theirs: Generation) -> bool:
    """Two right programs may part where two tokens score alike within the tolerance."""
    at = first_difference(ours.ids, theirs.ids)
    if at >= min(len(ours.ids), len(theirs.ids)):
        return False
    scores = ours.scores[at]
    # The best score sets the scale: the worst ones are there to bar a token.
    tolerance = RELATIVE_TOLERANCE * max(1.0, abs(float(scores.max())))
    return float(scores.max() - scores[theirs.ids[at]]) <= tolerance
