from hypothesis import given
from hypothesis import strategies as st

from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.vocabulary import AS_IN_ROBERTA, Vocabulary

SYMBOL = st.sampled_from([*"abcdef", "<s>", "<unk>", "<mask>", "madeupword0000"])


@given(st.lists(SYMBOL), st.lists(SYMBOL), st.lists(SYMBOL, unique=True))
def test_arranging_by_name_is_arranging(listed, optional, needed):
    dictionary = Dictionary((*Dictionary().symbols, *listed))
    pieces = {piece: piece for piece in (*optional, *needed)}

    by_name = Vocabulary.by_name(dictionary, optional, needed=needed, framing=AS_IN_ROBERTA)

    assert by_name == Vocabulary.arrange(dictionary, pieces, needed=needed)
    assert len(set(by_name.tokens)) == len(by_name.tokens)


@given(st.lists(SYMBOL), st.lists(SYMBOL))
def test_added_symbols_are_numbered_as_if_they_had_been_listed(listed, added):
    longer = Dictionary((*Dictionary().symbols, *listed)).with_symbols(*added)
    assert longer.ids == Dictionary(longer.symbols).ids
