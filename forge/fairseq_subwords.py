"""BPE codes, and tiny RoBERTa checkpoints that use them: `python -m forge.fairseq_subwords OUT`."""

import io
import sys
from collections import Counter
from contextlib import redirect_stderr
from itertools import pairwise
from pathlib import Path

from forge import fairseq_kit as kit
from forge.corpus import SENTENCES
from forge.fairseq_roberta import MASKED_LM, make

KINDS = ("subword-nmt", "subword-nmt-0.1", "fastbpe")
TEXT = SENTENCES + 5 * ['"A well-known cat," said Dr. Lee, "isn\'t up-to-date [sic]..."']


def moses_flags(language="en", **switches):
    """What has `kit.build_subwords` and `train_codes` apply Moses."""
    return {"tokenizer": "moses", "source_lang": language, "target_lang": language, **switches}


def train_codes(folder, sentences, size, kind="subword-nmt", name="bpecodes", **flags):
    """Write `size` merges of one of `KINDS`, and return fairseq's encoder for them.

    `flags` are fairseq's, such as `bpe_separator` or `moses_flags()`.
    """
    lines = list(map(kit.build_subwords(flags).encode, sentences))
    codes = (_learn_version_0_1 if kind == "subword-nmt-0.1" else _learn)(lines, size)
    if kind == "fastbpe":  # no header, and a count on each line that nothing reads
        codes = [f"{merge} {len(codes) - rank}" for rank, merge in enumerate(codes[1:])]
    path = folder / name
    path.write_text("".join(f"{line}\n" for line in codes), encoding="utf-8")
    program = "fastbpe" if kind == "fastbpe" else "subword_nmt"
    return kit.build_subwords({"bpe": program, "bpe_codes": str(path), **flags})


def _learn(lines, size):
    from subword_nmt.learn_bpe import learn_bpe

    with redirect_stderr(io.StringIO()):
        learn_bpe(lines, codes := io.StringIO(), size)
    return codes.getvalue().rstrip("\n").split("\n")


def _learn_version_0_1(lines, size):
    """subword-nmt still reads this version, in which `</w>` is a symbol, but cannot write it."""
    words = Counter(f" {'  '.join(word)}  </w> " for line in lines for word in line.split())
    codes = []
    for _ in range(size):
        pairs = Counter()
        for word, count in words.items():
            for pair in pairwise(word.split()):
                pairs[pair] += count
        if not pairs:
            break
        (left, right), _ = pairs.most_common(1)[0]
        codes.append(f"{left} {right}")
        apart, joined = f" {left}  {right} ", f" {left}{right} "
        words = {word.replace(apart, joined): count for word, count in words.items()}
    return codes


def with_codes(kind, name, **flags):
    def vocabulary(folder, dictionary):
        subwords = train_codes(folder, TEXT, 150, kind, name, **flags)
        kit.write_dictionary(dictionary, map(subwords.encode, TEXT))

    return vocabulary


def moses_words(_, dictionary):
    kit.write_dictionary(dictionary, map(kit.build_subwords(moses_flags()).encode, TEXT))


def main(out):
    make(out / "subword-nmt-moses", vocabulary=with_codes("subword-nmt", "code", **moses_flags()))
    make(out / "fastbpe", vocabulary=with_codes("fastbpe", "bpe.codes"))
    make(out / "words-moses", vocabulary=moses_words)
    make(
        out / "named",
        f"{MASKED_LM} --bpe=subword_nmt --bpe-codes=/elsewhere/merges --bpe-separator=++ "
        "--tokenizer=moses --source-lang=fr --moses-no-escape",
        with_codes(
            "subword-nmt-0.1",
            "merges",
            bpe_separator="++",
            **moses_flags("fr", moses_no_escape=True),
        ),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
