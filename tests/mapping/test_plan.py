from fnmatch import fnmatchcase

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubport.errors import Refusals, SourceError, UsageError
from hubport.formats.tensor import Tensor
from hubport.mapping import operations
from hubport.mapping.plan import make_plan, resolve_roles
from hubport.mapping.rules import drop, duplicate, fill, linear, module, move, repeat
from hubport.mapping.settings import Setting, Settings


def unreadable(*shape):
    return Tensor(shape, np.dtype("float32"), lambda *_: pytest.fail("a plan reads no values"))


def planned(sources, rules, **sizes):
    refusals = Refusals()
    plan = make_plan(sources, rules, sizes, refusals)
    refusals.raise_if_any()
    return plan


def test_accounts_for_every_tensor_from_shapes_alone():
    sources = {name: unreadable(3) for name in ("l.0.w", "l.1.w", "l.0.adam", "copy")}
    rules = [
        repeat(2, "l.{n}", "layer.{n}", [move("w", "weight", shape=("width",))]),
        drop("l.*", because="optimizer slot"),
        duplicate("copy", of="l.0.w"),
        fill("extra", unreadable(1), because="zeros"),
    ]

    plan = planned(sources, rules, width=3)

    assert list(plan.targets) == ["layer.0.weight", "layer.1.weight", "extra"]
    assert plan.dropped == {"optimizer slot": ["l.0.adam"], "duplicate of l.0.w": ["copy"]}
    assert plan.filled == {"zeros": ["extra"]}


def test_lists_all_faults_at_once_with_the_nearest_name():
    sources = {"dense.kernel": unreadable(2), "layer_norm.gama": unreadable(2)}
    rules = [move("dense.kernel", "a", shape=(3,)), move("layer_norm.gamma", "b")]

    with pytest.raises(SourceError) as refusal:
        planned(sources, rules)

    assert str(refusal.value).splitlines()[1:] == [
        "  - shapes do not fit: dense.kernel gives (2,), not (3,) (3)",
        "  - missing from the checkpoint: layer_norm.gamma (nearest: layer_norm.gama)",
        "  - the target has no place for: layer_norm.gama (nearest: layer_norm.gamma) "
        "(if they are the missing ones, pass --rename layer_norm.gama=layer_norm.gamma; "
        "if the model does not need them, pass --drop layer_norm)",
    ]


@pytest.mark.parametrize("block_bytes", [8, 24, 1000])
def test_operations_give_the_same_values_in_any_blocks(monkeypatch, block_bytes):
    monkeypatch.setattr("hubport.formats.tensor.BLOCK_BYTES", block_bytes)
    table = np.arange(12, dtype="float32").reshape(6, 2)
    tensor = Tensor.of(table)

    for result, expected in [
        (operations.append_copies(1, 4)(tensor), table[[0, 1, 2, 3, 4, 5, 1, 1, 1, 1]]),
        (operations.append_constant(-7, 1)(tensor), np.vstack([table, [-7, -7]])),
        (operations.split(tensor, 3)[2], table[4:]),
    ]:
        np.testing.assert_array_equal(np.concatenate(list(result.blocks())), expected)


def test_the_user_overrides_a_setting_and_is_recorded_as_its_origin():
    settings = Settings({"eps": 1}, Refusals())
    settings.record("checkpoint", eps=1e-5, heads=4)

    assert settings.recorded == {"eps": Setting(1, "user"), "heads": Setting(4, "checkpoint")}


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [({"layer_norm_ep": 0.1}, "did you mean layer_norm_eps"), ({"layer_norm_eps": "x"}, "kind")],
)
def test_a_mistyped_override_is_an_error(overrides, complaint):
    def settle():
        settings = Settings(overrides, Refusals())
        settings.record("checkpoint", layer_norm_eps=1e-5)
        settings.check_spelling()

    with pytest.raises(UsageError, match=complaint):
        settle()


@settings(derandomize=True, max_examples=500)
@given(st.text("a*?[]!", max_size=5), st.text("a*[]", max_size=3))
def test_a_drop_matches_as_its_glob_does(pattern, name):
    assert drop(pattern, because="").matches(name) == fnmatchcase(name, pattern)


def resolved(rules):
    refusals = Refusals()
    rules = resolve_roles(rules, linear("up", "intermediate.dense", 2, 3), refusals)
    refusals.raise_if_any()
    return rules


def test_a_role_gives_a_rule_its_name_and_shape():
    assert resolved(module("fc1", "up")) == linear("fc1", "intermediate.dense", 2, 3)


def test_lists_the_tensors_that_are_unfilled_filled_twice_or_surplus():
    twice = [move("a", "up.weight"), fill("up.weight", unreadable(3, 2), because="zeros")]

    with pytest.raises(SourceError) as refusal:
        resolved([twice, move("b", "down.bias")])

    assert [line.partition(", ")[2] for line in str(refusal.value).splitlines()[1:]] == [
        "nothing fills intermediate.dense.bias",
        "more than one rule fills intermediate.dense.weight",
        "there is no such tensor as down.bias (the unfilled roles are up.bias)",
    ]
