import numpy as np
import pytest
import torch

from hubport.parity.embeddings import compare_embeddings
from hubport.reference.workers.digests import Digest

UNKNOWN = 3


@pytest.fixture
def table():
    table = np.random.RandomState(0).normal(size=(5000, 8)).astype(np.float32)
    table[1] = 0
    return table


def check(original, unknown=None, **tables):
    model = torch.nn.ModuleDict(
        {name: torch.nn.Embedding.from_pretrained(torch.tensor(t)) for name, t in tables.items()}
    )
    [check] = compare_embeddings(model, {"words": Digest.of(original, unknown)}).checks
    return check


def test_a_table_may_be_scaled_or_start_later(table):
    assert check(table, embed_tokens=table * np.float32(8**0.5)).passed
    assert check(table, positions=np.concatenate([table[:2] + 1, table])).passed


@pytest.mark.parametrize("row", [0, 1, 2501, 4999])
def test_one_value_that_is_a_little_off_fails_and_is_located(table, row):
    converted = table.copy()
    converted[row, 5] += 1e-3

    first = row // 5 * 5
    assert f"rows {first} to {first + 4} differs" in check(table, embed_tokens=converted).detail


def test_neighbours_that_changed_places_fail(table):
    converted = table.copy()
    converted[[10, 11]] = table[[11, 10]]

    assert not check(table, embed_tokens=converted).passed


def test_one_of_two_rows_that_is_only_scaled_fails(table):
    assert not check(table[2:4], token_types=table[2:4] * np.float32([[1], [2]])).passed


def test_a_right_copy_does_not_vouch_for_a_wrong_one(table):
    assert "embed_tokens" in check(table, shared=table, embed_tokens=table[::-1].copy()).detail


def test_added_rows_must_repeat_the_unknown_token(table):
    assert check(table, UNKNOWN, embed_tokens=table[[*range(5000), UNKNOWN]]).passed
    assert not check(table, UNKNOWN, embed_tokens=table[[*range(5000), UNKNOWN + 1]]).passed


def test_a_table_that_is_missing_fails(table):
    assert "no table holds the original's words" in check(table, other=table[:, :4].copy()).detail
