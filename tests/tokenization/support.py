"""Small SentencePiece models, and the ids that fairseq would derive from them."""

import io
import random
import unicodedata
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics

import sentencepiece
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoTokenizer

from hubport.parity.probes import PAIRS, TEXTS, masked
from hubport.parity.ties import is_tie
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.sentencepiece import sentencepiece_tokenizer

ENGLISH = [
    line for line in " ".join(topics.values()).splitlines() if line.isascii() and len(line) > 40
][:600]
PROBES = (*TEXTS, *PAIRS, *masked("<mask>"))
CORPUS = ENGLISH + [text for text in TEXTS[:46] if text.isprintable()] * 2


def hub_file(repo, name):
    return Path(hf_hub_download(repo, name))


def train(folder, corpus=CORPUS, **options):
    model = io.BytesIO()
    defaults = {"vocab_size": 900, "hard_vocab_limit": False, "character_coverage": 0.99}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus),
        model_writer=model,
        num_threads=1,
        minloglevel=2,
        **defaults | options,
    )
    path = folder / "sentencepiece.bpe.model"
    path.write_bytes(model.getvalue())
    return path


def load(tokenizer, folder, model_type="xlm-roberta"):
    folder = folder / "converted"
    AutoConfig.for_model(model_type).save_pretrained(folder)
    for name, content in tokenizer.files.items():
        (folder / name).write_bytes(content)
    return AutoTokenizer.from_pretrained(folder)


def noise(count, seed=0):
    """Scraps of the probes, cut anywhere and run together."""
    rng = random.Random(seed)
    sources = [text for text in TEXTS if text] + ENGLISH[:100]

    def scrap():
        text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), rng.choice(sources))
        text = rng.choice([text, rng.choice(sources)])
        start = rng.randrange(len(text))
        return text[start : start + rng.choice([1, 1, 2, 3, 8, 20])]

    return ["".join(scrap() for _ in range(rng.randint(1, 10))) for _ in range(count)]


class Original:
    """Real SentencePiece, followed by a dictionary lookup."""

    def __init__(self, model, dictionary=None):
        self.model = model
        self.processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
        self.dictionary = dictionary or self.counted_dictionary()

    def counted_dictionary(self):
        """As preprocessing makes it: by frequency, with unknown runs, without unseen pieces."""
        corpus = ENGLISH[:200] + list(TEXTS[::2])
        counts = Counter(piece for line in corpus for piece in self.pieces(line))
        symbols = [symbol for symbol, _ in counts.most_common()]
        return Dictionary().with_symbols(*symbols, "madeupword0000", "madeupword0001", "<mask>")

    def pieces(self, text):
        if "<mask>" in text:
            before, after = text.split("<mask>")
            return [*self.pieces(before.rstrip()), "<mask>", *self.pieces(after.rstrip())]
        return " ".join(self.processor.encode(text, out_type=str)).split()

    def ids(self, texts):
        first, *others = map(self.pieces, texts)
        symbols = ["<s>", *first, "</s>"]
        for pieces in others:
            symbols += ["</s>", *pieces, "</s>"]
        return [self.dictionary.index(symbol) for symbol in symbols]

    def convert(self):
        return sentencepiece_tokenizer(self.model, self.dictionary, max_length=512)

    def differences(self, loaded, probes=PROBES, *, ties=False):
        """The probes on which `loaded` gives other ids; ties count only on request."""
        found = []
        for probe in probes:
            texts = [probe] if isinstance(probe, str) else probe
            ids = without_aliases(loaded(*texts, verbose=False).input_ids, self.dictionary)
            if ids != self.ids(texts):
                pieces = [piece for text in texts for piece in self.pieces(text)]
                if ties or not is_tie(loaded, texts, pieces):
                    found.append(probe)
        return found


def without_aliases(ids, dictionary):
    return [index if index < len(dictionary) else dictionary.unk for index in ids]
