"""metaseq takes its ids from gpt2-vocab.json as they stand, and reads no dictionary."""

from hubport.sdk import HOW_TO_SUPPLY, Draft, SourceError, Text
from hubport.sdk.fairseq.stack import Stack
from hubport.sdk.fairseq.vocabulary import Vocabulary
from hubport.sdk.tokenizers import EOS, Dictionary, Framing, gpt2_tokenizer, read_encoder

FRAMING = Framing(before=(EOS,), after=(), between=())
PADDING_FACTOR = 8


def plan_tokenizer(decoder: Stack, draft: Draft) -> Vocabulary:
    if not draft.recipe.wants_tokenizer:
        return Vocabulary(decoder.rows)
    files = draft.companions
    encoder = files.require("gpt2-vocab.json", "vocab.json", "*vocab.json", what="gpt2-vocab.json")
    merges = files.require("gpt2-merges.txt", "merges.txt", "*merges.txt", what="gpt2-merges.txt")
    ids, special = read_encoder(draft.depend_on(encoder)), Dictionary().symbols
    draft.depend_on(merges, Text.MERGES)
    if tuple(sorted(ids, key=ids.__getitem__)[: len(special)]) != special:
        raise SourceError(
            f"{encoder.name} does not start with {' '.join(special)}, as OPT's own vocabulary does",
            hint=f"GPT-2's has other ids; find OPT's and {HOW_TO_SUPPLY}",
        )
    if (size := max(ids.values()) + 1) > decoder.rows:
        raise SourceError(
            f"{encoder.name} needs {size} ids, but the embedding has {decoder.rows} rows",
            hint=f"this is another model's vocabulary; find its own and {HOW_TO_SUPPLY}",
        )
    if (spare := decoder.rows - size) >= PADDING_FACTOR:
        draft.unproved.append(
            f"that {encoder.name} is the model's vocabulary: {spare} rows have no token"
        )
    taken, rest = set(ids.values()), range(len(special), decoder.rows)
    dictionary = Dictionary().with_symbols(
        *(f"{n}" if n in taken else f"madeupword{n}" for n in rest)
    )
    tokenizer = gpt2_tokenizer(
        encoder, merges, dictionary, max_length=decoder.max_length, framing=FRAMING
    )
    draft.files.update(tokenizer.files)
    draft.notes.extend(tokenizer.notes)
    flags = {"gpt2_encoder_json": encoder, "gpt2_vocab_bpe": merges}
    return Vocabulary(
        decoder.rows, symbols=dictionary, encoders={"language": None, "files": flags, "hints": []}
    )
