import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from hubport.errors import SourceError
from hubport.tokenization.pieces import Pieces

UNKNOWN = {"piece": "<unk>", "score": 0, "type": "UNKNOWN"}
A = {"piece": "a", "score": -1}


def read(folder, *pieces, change=lambda content: content):
    model = ModelProto(pieces=pieces, normalizer_spec={"name": "identity"})
    (folder / "some.model").write_bytes(change(model.SerializeToString()))
    return Pieces.read(folder / "some.model")


def test_a_piece_keeps_its_kind_and_score_wherever_it_stands(tmp_path):
    pieces = read(
        tmp_path,
        A,
        {"piece": "b"},
        UNKNOWN,
        {"piece": "ab", "score": -2, "type": "NORMAL"},
        {"piece": "<s>", "type": "CONTROL"},
        {"piece": "ba", "score": -3},
        {"piece": "<sep>", "type": "USER_DEFINED"},
    )

    assert pieces.tokens == ["a", "b", "<unk>", "ab", "<s>", "ba", "<sep>"]
    assert pieces.scores == {"a": -1, "b": 0, "ab": -2, "ba": -3}
    assert (pieces.unknown, pieces.user_defined) == ("<unk>", ["<sep>"])
    assert pieces.normalizer.name == "identity"


def test_a_score_given_twice_does_not_make_up_for_one_that_is_left_out(tmp_path):
    first, last = (
        ModelProto.SentencePiece(piece="c", score=s).SerializeToString() for s in (-2, -3)
    )
    twice = b"\n" + bytes([len(first + last[3:])]) + first + last[3:]

    pieces = read(tmp_path, UNKNOWN, A, {"piece": "b"}, change=lambda content: twice + content)

    assert pieces.scores == {"c": -3, "a": -1, "b": 0}


@pytest.mark.parametrize(
    "odd",
    [
        A,
        A | {"type": "CONTROL"},
        {"score": -2},
        {"piece": ""},
        {"piece": "b", "score": float("nan")},
    ],
    ids=["repeated", "repeated as another kind", "nameless", "empty", "without a real score"],
)
def test_an_impossible_piece_is_damage(tmp_path, odd):
    with pytest.raises(SourceError, match="is damaged"):
        read(tmp_path, UNKNOWN, A, odd)


def test_a_piece_that_is_not_text_is_damage(tmp_path):
    with pytest.raises(SourceError, match="is damaged"):
        read(tmp_path, UNKNOWN, A, change=lambda content: content.replace(b"\x01a", b"\x01\xff"))


def test_a_piece_is_incomplete_if_one_of_its_characters_is_no_piece(tmp_path):
    pieces = read(tmp_path, UNKNOWN, A, {"piece": "b"}, {"piece": "ab"}, {"piece": "b𓀀"})

    assert pieces.incomplete == ["b𓀀"]
