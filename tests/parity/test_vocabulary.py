"""Faults in a tokenizer that no probe text meets, against fairseq's own encoders."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import transformers

from hubport import Recipe
from hubport.parity.findings import differences
from hubport.parity.target import Aliases
from hubport.parity.vocabulary import compare_vocabulary
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import run_original
from hubport.progress import SILENT
from hubport.reference.workers.fairseq.inventory import misfit
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.packing import pack, unpack
from hubport.reference.workers.tensorflow.google_tokenizers import AlbertPieces, BytePairs
from hubport.reference.workers.transformers.vocabulary import vocabulary_of
from hubport.reference.workers.vocabulary import Vocabulary
from hubport.tokenization.albert import albert_tokenizer
from hubport.tokenization.gpt2 import plain_gpt2_tokenizer
from hubport.tokenization.wordpiece import wordpiece_tokenizer
from tests.tokenization.support import train


@dataclass
class Case:
    """A tokenizer's files, and the original that they are judged by."""

    files: dict
    original: Vocabulary
    aliases: Aliases | None = None

    def failures(self, folder, fault=None, *, original=None):
        """`fault` edits tokenizer.json and tokenizer_config.json."""
        names = ("tokenizer.json", "tokenizer_config.json")
        documents = [json.loads(self.files[name]) for name in names]
        if fault:
            fault(*documents)
        for name, document in zip(names, documents, strict=True):
            (folder / name).write_text(json.dumps(document))
        loaded = transformers.AutoTokenizer.from_pretrained(folder)
        findings = compare_vocabulary(loaded, original or self.original, self.aliases)
        return " | ".join(f"{c.name}: {c.detail}" for c in findings.checks if not c.passed)


def recorded(source):
    output = plan(source, Recipe())
    with run_original(output, SILENT) as original:
        vocabulary = original.recording.vocabulary
    return Case(dict(output.conversion.files), vocabulary, output.conversion.target.aliases)


def as_in_evidence(vocabulary):
    """The thinned vocabulary as it is read back, and its size."""
    index = json.dumps(pack(vocabulary.thinned(), arrays := {}))
    np.savez_compressed(stored := io.BytesIO(), **arrays)
    return unpack(json.loads(index), arrays), len(index) + stored.tell()


@pytest.fixture(scope="module")
def unigram(forged):
    """It reads one dictionary and decodes another."""
    return recorded(forged("fairseq_translation") / "marian")


@pytest.fixture(scope="module")
def tagged(forged):
    return recorded(forged("fairseq_translation") / "mbart")


@pytest.fixture(scope="module")
def codes(forged, tmp_path_factory):
    """Its codes have lost their last lines."""
    source = tmp_path_factory.mktemp("codes")
    for path in (forged("fairseq_subwords") / "fastbpe").iterdir():
        (source / path.name).write_bytes(path.read_bytes())
    lines = (source / "bpe.codes").read_text().splitlines(keepends=True)
    (source / "bpe.codes").write_text("".join(lines[:-10]))
    return recorded(source)


@pytest.fixture(scope="module")
def gpt2(roberta, tmp_path_factory):
    found, merges = (next((roberta / "classifier").rglob(n)) for n in ("encoder.json", "*.bpe"))
    ids, encoder = json.loads(found.read_bytes()), tmp_path_factory.mktemp("gpt2") / found.name
    encoder.write_text(json.dumps(ids | {"<|endoftext|>": len(ids)}))
    converted = plain_gpt2_tokenizer(encoder, merges, max_length=64)
    return Case(converted.files, BytePairs(encoder, merges).vocabulary(64))


@pytest.fixture(scope="module")
def albert(tmp_path_factory):
    model = train(tmp_path_factory.mktemp("albert"), control_symbols="[CLS],[SEP],[MASK]")
    converted = albert_tokenizer(model, lower_case=True, max_length=64)
    return Case(converted.files, AlbertPieces(str(model), lower_case=True).vocabulary(64))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """250,000 entries, as a tokenizer of transformers is described."""
    folder = tmp_path_factory.mktemp("large")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"ab.,", "##a", "##b"]
    words += (f"w{number}" for number in range(250_000 - len(words)))
    Path(folder, "vocab.txt").write_text("\n".join(words) + "\n")
    files = wordpiece_tokenizer(folder / "vocab.txt", lower_case=True, max_length=64).files
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return Case(files, vocabulary_of(transformers.AutoTokenizer.from_pretrained(folder)))


def swap(items, first, second):
    items[first], items[second] = items[second], items[first]


def entries(document):
    return document["model"]["vocab"]


def merges(document):
    return document["model"]["merges"]


def special(token, **flags):
    def fault(document, config):
        for each in (*document["added_tokens"], *config["added_tokens_decoder"].values()):
            if each["content"] == token:
                each.update(flags)

    return fault


def setting(**values):
    return lambda _, config: config.update(values)


def renamed(document, _):
    entries(document)[40][0] += "x"


def rescored(document, _):
    entries(document)[40][1] += 0.001


def outscoring(document, _):
    entries(document)[3][1] = 0.0


def misspelled(document, _):
    document["decoder"]["decoders"][50]["content"] += "x"


def word_added(document, _):
    token = {"id": 40, "content": entries(document)[40][0], "special": False}
    document["added_tokens"].append(document["added_tokens"][0] | token)


def tag_forgotten(document, config):
    *_, last_tag = (t for t in document["added_tokens"] if t["content"].startswith("["))
    document["added_tokens"].remove(last_tag)
    del config["added_tokens_decoder"][str(last_tag["id"])]


@pytest.mark.parametrize("name", ["unigram", "tagged", "codes", "gpt2", "albert"])
def test_a_right_tokenizer_passes_also_against_the_evidence(request, tmp_path, name):
    case = request.getfixturevalue(name)

    assert not case.failures(tmp_path)
    assert not case.failures(tmp_path, original=as_in_evidence(case.original)[0])


FAULTS = {
    "entries swapped": ("unigram", lambda t, _: swap(entries(t), 40, 41), "vocabulary: id 40 is"),
    "an entry renamed": ("albert", renamed, "vocabulary: id 40 is"),
    "an entry too many": ("albert", lambda t, _: entries(t).append(["zq", -9]), "'zq' has an id"),
    "a score": ("unigram", rescored, "the score of id 40"),
    "a score of ALBERT": ("albert", rescored, "the score of id 40"),
    "a special token that outscores pieces": ("unigram", outscoring, "text may be cut into it"),
    "an alias lost": ("tagged", lambda t, _: entries(t).pop(), "of <unk> is"),
    "a merge dropped": ("gpt2", lambda t, _: merges(t).pop(), "is missing"),
    "merges reordered": ("gpt2", lambda t, _: swap(merges(t), 70, 71), "merge 70 is"),
    "codes reordered": ("codes", lambda t, _: swap(merges(t), 200, 201), "merge 200 is"),
    "another role": ("tagged", setting(mask_token="<unk>"), "mask_token is '<unk>'"),
    "no role": ("albert", setting(cls_token=None), "there is no cls_token"),
    "a tag that is text": ("tagged", tag_forgotten, "is not recognised in text"),
    "a tag that is kept": ("tagged", special("[fr]", special=False), "keeps '[fr]'"),
    "only between words": (
        "albert",
        special("[SEP]", single_word=True),
        "special tokens: 'a [SEP]",
    ),
    "special tokens split": ("codes", setting(split_special_tokens=True), "not recognised in text"),
    "a piece as an added token": ("albert", word_added, "is an added token"),
    "no decoder": ("codes", lambda t, _: t.update(decoder=None), "decoded text"),
    "no decoder of ALBERT": ("albert", lambda t, _: t.update(decoder=None), "decoded text"),
    "one target id misspelled": ("unigram", misspelled, "decoded text"),
    "a space before the text": ("albert", lambda t, _: t["decoder"]["decoders"].pop(), "decoded"),
    "the files disagree": ("gpt2", lambda t, _: t["added_tokens"].clear(), "two JSON files differ"),
    "a step that only 4 reads": ("gpt2", lambda t, _: t.update(pre_tokenizer=None), "encodes"),
    "no such class": ("albert", setting(tokenizer_class="Tokenizr"), "transformers lacks"),
    "a length": ("gpt2", setting(model_max_length=63), "model_max_length is 63"),
    "no length": ("codes", setting(model_max_length=None), "model_max_length is 'unlimited'"),
    "padding": ("gpt2", setting(padding_side="left"), "padding_side"),
    "truncation": ("gpt2", setting(truncation_side="left"), "truncation_side"),
    "cleaning": ("unigram", setting(clean_up_tokenization_spaces=True), "clean_up_tokenization"),
    "no mask": ("gpt2", setting(model_input_names=["input_ids"]), "returning attention_mask"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_also_fails_against_the_evidence(request, tmp_path, fault):
    name, plant, message = FAULTS[fault]
    case = request.getfixturevalue(name)

    assert message in case.failures(tmp_path, plant)
    assert case.failures(tmp_path, plant, original=as_in_evidence(case.original)[0])


def test_two_entries_swapped_among_250_000(large, tmp_path):
    def swapped(document, _):
        swap(entries(document), "w200000", "w200001")

    thinned, size = as_in_evidence(large.original)

    assert size < 50_000
    assert not large.failures(tmp_path, original=thinned)
    assert "id 200011 is 'w200001', and the original's is 'w200000'" in large.failures(
        tmp_path, swapped
    )
    assert "from id 199998 to id 200120" in large.failures(tmp_path, swapped, original=thinned)


@pytest.mark.parametrize(
    ("ours", "message"),
    [
        (list(range(4999)), "4999 is missing, and the original's is 4999"),
        (list(range(5001)), "5000 is 5000, and the original has only 5,000"),
        ([], "0 is missing, and the original's is 0"),
    ],
)
def test_a_list_of_another_length_differs_where_the_shorter_ends(ours, message):
    assert list(differences(ours, Listing.of(list(range(5000))), str)) == [message]


def test_codes_that_are_cut_short_are_warned_of(codes, unigram):
    assert "bpe.codes never produces" in codes.original.misfit
    assert "--tokenizer" in codes.original.misfit
    assert unigram.original.misfit is None


LEARNT = [f"piece{rank}" for rank in range(1000)]


@pytest.mark.parametrize(
    ("strays", "listed", "warning"),
    [
        (5, LEARNT, None),
        (50, LEARNT, "never produces 50"),
        (0, LEARNT[::7], None),
        (0, LEARNT[:700:7], None),
        (0, LEARNT[:700], "made with fewer merges"),
    ],
)
def test_a_few_strays_or_a_dictionary_of_little_text_fit(strays, listed, warning):
    found = misfit("codes", ["stray"] * strays, 1000, LEARNT, set(listed))

    assert (warning in found) if warning else found is None
