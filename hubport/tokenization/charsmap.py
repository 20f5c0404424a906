"""SentencePiece's rewriting rules (NFKC, case folding and so on), applied as it applies them.

SentencePiece takes the longest rule at each position. tokenizers' `Precompiled` step reads the
same table, but takes the shortest rule for each grapheme and drops what is left of it: decomposed
"Việt" loses an accent, and decomposed Hangul stays apart. It is right on a lone character. So
these steps fence off each match, have it map one character at a time, and let NFC compose the
result within the fences. The few rules that this gets wrong are then spelled out.
"""

import base64
import struct
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import chain, filterfalse
from operator import itemgetter

from tokenizers.normalizers import NFC

from hubport.errors import SourceError
from hubport.tokenization.steps import ANY_CHARACTER, Step, longest_of, one_of, replace

# Unassigned code points that Unicode reserves as invisible controls. Each ends a grapheme.
_FENCE, _GAP = "\U000e0f00", "\U000e0f01"
_STAND_INS = [chr(code) for code in range(0xE0F02, 0xE1000)]
MAX_SPELLED_BYTES = 32 << 20
"""Of all branches together. NFKC takes 7 MiB; a few shared nodes could spell terabytes."""

_LABEL, _ENDS_RULE, _IS_VALUE = 0xFF, 1 << 8, 1 << 31
_BREAK = b"\0"


@dataclass(frozen=True)
class Rewriting:
    steps: tuple[Step, ...] = ()
    blanks: frozenset[str] = frozenset(" ")
    """The characters that become one space."""


@lru_cache(maxsize=4)  # nearly all models have the same rules
def rewriting(charsmap: bytes, protected: tuple[str, ...]) -> Rewriting:
    """`protected` are the user-defined symbols, which no rule may touch."""
    if not charsmap:
        return Rewriting()
    sequences = read_rules(charsmap)
    singles = {source: sequences.pop(source) for source in [s for s in sequences if len(s) == 1]}
    composes = _may_compose(singles)
    irregular = _irregular(sequences | {symbol: symbol for symbol in protected}, singles, composes)

    stand_ins = list(zip(_STAND_INS, irregular, strict=False))
    steps = (
        replace(_end_of_match(singles, sequences, protected), _FENCE),
        *(replace(longest_of(sources) + _FENCE, mark) for mark, (sources, _) in stand_ins),
        replace(rf"(?<={ANY_CHARACTER})\Y", _GAP),  # \Y is any place inside a grapheme
        {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(charsmap).decode()},
        replace(_GAP, ""),
        *([{"type": "NFC"}] if composes else []),
        replace(_FENCE, ""),
        *(replace(mark, target) for mark, (_, target) in stand_ins),
    )
    blanks = {" ", *(source for source, target in singles.items() if target == " ")}
    return Rewriting(steps, frozenset(blanks.difference(protected)))


def _end_of_match(
    singles: Mapping[str, str], sequences: Collection[str], protected: Collection[str]
) -> str:
    """Where a fence goes. A lone character needs none unless the next might join it."""
    matches = [longest_of(protected)] if protected else []
    continuations = set(chain.from_iterable(set(map(itemgetter(slice(1, None)), sequences))))
    if sequences:
        # The lookahead spares ordinary text a walk through the whole pattern.
        matches.append(f"(?={ANY_CHARACTER}{one_of(continuations)}){longest_of(sequences)}")
    joiners = [r"\Y", r"\p{M}"]
    if joining := continuations | {c for c, to in singles.items() if _joins(to, continuations)}:
        joiners.append(one_of(joining))
    matches.append(f"{ANY_CHARACTER}(?={'|'.join(joiners)})")
    return rf"(?:{'|'.join(matches)})\K"


def _may_compose(singles: Mapping[str, str]) -> bool:
    """Whether NFC leaves every lone character as the rules leave it."""
    characters = map(chr, range(0x2FA1E))  # NFC changes none after these
    is_kept = partial(unicodedata.is_normalized, "NFC")
    changed = filterfalse(is_kept, characters)
    return singles.keys() >= set(changed) and all(map(is_kept, singles.values()))


def _joins(target: str, continuations: Collection[str]) -> bool:
    return bool(target) and (target[0] in continuations or unicodedata.combining(target[0]) > 0)


def _irregular(
    rules: Mapping[str, str], singles: Mapping[str, str], composes: bool
) -> list[tuple[list[str], str]]:
    """The rules that mapping and composing do not reproduce: sources by target, longest first."""
    table = str.maketrans(dict(singles))
    results: Iterable[str] = _FENCE.join(rules).translate(table).split(_FENCE) if rules else []
    if composes:
        # tokenizers' own NFC, which knows an older Unicode than Python's.
        results = map(cache(NFC().normalize_str), results)
    groups: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for (source, target), result in zip(rules.items(), results, strict=True):
        if result != target:
            groups[len(source), target].append(source)
    if len(groups) > len(_STAND_INS):
        raise SourceError(
            f"its normalizer has {len(groups):,} rules of its own that span several characters, "
            f"and at most {len(_STAND_INS)} can be expressed"
        )
    return [(sources, target) for (_, target), sources in sorted(groups.items(), reverse=True)]


def read_rules(charsmap: bytes) -> dict[str, str]:
    """The table of rules, read back into sources and targets.

    It is the size of a trie, the trie as a double array over UTF-8, and the targets, each ended by
    a zero. sentencepiece's own `Decompile` holds the interpreter for over a second on NFKC's
    225,000 rules, while no tensor streams. Here each branch that they share is walked only once.
    """
    try:
        size = int.from_bytes(charsmap[:4], "little")
        units = struct.unpack_from(f"<{size // 4}I", charsmap, 4)
        sources, targets = _Trie(units, charsmap[4 + size :]).rules()
        return dict(zip(sources.decode().split(_BREAK.decode())[1:], targets, strict=True))
    except (struct.error, IndexError, ValueError, RecursionError) as error:
        raise SourceError("its normalizer is damaged") from error


class _Trie:
    def __init__(self, units: tuple[int, ...], targets: bytes) -> None:
        self._units = units
        self._targets = targets
        self._spelled = 0
        self._below = cache(self._walk)
        # The edge from `node` along `label` is the unit at `node ^ label`, if it has that label.
        self._labels: defaultdict[int, list[int]] = defaultdict(list)
        for at, unit in enumerate(units):
            if not unit & _IS_VALUE and (label := unit & _LABEL):
                self._labels[at ^ label].append(label)

    def rules(self) -> tuple[bytes, list[str]]:
        """The sources, each after a zero, and their targets."""
        try:
            return self._below(self._node_after(0))
        finally:
            self._below.cache_clear()  # it holds `self`, so nothing else would free it soon

    def _walk(self, node: int) -> tuple[bytes, list[str]]:
        sources, targets = [], []
        for label in sorted(self._labels[node]):  # sorting the rules is then quick
            child = self._node_after(edge := node ^ label)
            endings, theirs = self._below(child)
            if self._units[edge] & _ENDS_RULE:
                endings = _BREAK + endings
                targets.append(self._target_of(child))
            sources.append(endings.replace(_BREAK, _BREAK + bytes([label])))
            targets += theirs
            self._spend(len(sources[-1]))
        return b"".join(sources), targets

    def _node_after(self, edge: int) -> int:
        unit = self._units[edge]
        return edge ^ (unit >> 10 << (8 if unit & 1 << 9 else 0))

    def _target_of(self, node: int) -> str:
        start = self._units[node] & ~_IS_VALUE
        end = self._targets.index(_BREAK, start)
        self._spend(end - start)
        return self._targets[start:end].decode()

    def _spend(self, count: int) -> None:
        self._spelled += count
        if self._spelled > MAX_SPELLED_BYTES:
            raise SourceError(f"its normalizer spells out to over {MAX_SPELLED_BYTES >> 20} MiB")
