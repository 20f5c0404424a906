import pytest

from hubport.errors import SourceError
from hubport.parity.probes import PAIRS, TEXTS
from hubport.parity.ties import is_tie
from hubport.reference.workers.tensorflow.google_tokenizers import AlbertPieces
from hubport.tokenization.albert import albert_tokenizer
from tests.tokenization.support import hub_file, load, train

DATES = ("On May 1, 2010, 3,000 came.", "In 1999,2000, or 12,")


def differences(model, folder, *, lower_case):
    loaded = load(albert_tokenizer(model, lower_case=lower_case, max_length=512), folder, "albert")
    original = AlbertPieces(str(model), lower_case=lower_case)
    found = []
    for text in (*TEXTS, *DATES, *PAIRS):
        texts = [text] if isinstance(text, str) else text
        probe = original.encode(*texts)
        if loaded(*texts).input_ids != probe.ids and not is_tie(loaded, texts, probe.pieces):
            found.append(text)
    return found


def test_the_official_model_gives_alberts_ids(tmp_path):
    model = hub_file("albert/albert-base-v2", "spiece.model")

    assert differences(model, tmp_path, lower_case=True) == []


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_a_cased_model_gives_alberts_ids(tmp_path, algorithm):
    model = train(
        tmp_path,
        model_type=algorithm,
        control_symbols=["[CLS]", "[SEP]", "[MASK]"],
        user_defined_symbols=list('()"-.–£€'),
    )

    assert differences(model, tmp_path, lower_case=False) == []


def test_a_model_without_alberts_tokens_is_refused(tmp_path):
    with pytest.raises(SourceError, match=r"lacks \[CLS\], \[SEP\].*--tokenizer none"):
        albert_tokenizer(train(tmp_path), lower_case=True, max_length=512)
