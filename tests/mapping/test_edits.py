"""Renames, operations and drops on names alone, and the file that holds them."""

import json
import re
import shlex

import jsonschema
import numpy as np
import pytest
import yaml

from hubport import Recipe, SourceError, UsageError
from hubport.conversion.mapping_file import OPTIONS, MappingFile, mapping_text
from hubport.formats.tensor import Tensor
from hubport.mapping.edits import Edits
from hubport.mapping.remedies import remedy, respelling
from hubport.mapping.steps import OPERATIONS, Step
from hubport.reference.workers import disclosures
from hubport.reference.workers import edits as worker
from hubport.reference.workers.wire import RENAMES
from tests.conftest import ROOT
from tests.docs.pages import text_of

SCHEMA = json.loads((ROOT / "hubport/project/mapping.schema.json").read_bytes())
NAMES = ["lab/block_0/q/w", "lab/block_0/q/w/adam_m", "lab/block_11/q/w", "lab/block_11/qq/w"]
TABLE = np.arange(24, dtype="float32").reshape(2, 12)


def tensors(names):
    return {name: Tensor.of(TABLE + number) for number, name in enumerate(names)}


def edited(names=NAMES, **edits):
    return Edits(**edits).apply(tensors(names))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "map.yaml").write_text(text)
        return MappingFile.read(path).edits_under(Edits())

    return read


@pytest.mark.parametrize(
    ("renames", "names"),
    [
        ({"lab/block_*/q": "l_*/query"}, ["l_0/query/w", "l_0/query/w/adam_m", "l_11/query/w"]),
        ({"lab/": ""}, ["block_0/q/w", "block_0/q/w/adam_m", "block_11/q/w"]),
        ({"**/q/w": "**/k"}, ["lab/block_0/k", "lab/block_0/k/adam_m", "lab/block_11/k"]),
        ({"lab": "a", "lab/block_0": "b"}, ["b/q/w", "b/q/w/adam_m", "a/block_11/q/w"]),
        ({"a/block_0": "b", "lab": "a"}, ["b/q/w", "b/q/w/adam_m", "a/block_11/q/w"]),
    ],
)
def test_a_rename_takes_whole_levels_and_all_that_lies_below(renames, names):
    result = edited(renames=renames)

    assert list(result.stored.items())[:3] == list(zip(names, NAMES, strict=False))
    assert list(result.tensors)[3].endswith("block_11/qq/w")


def test_two_names_can_swap():
    assert edited(["a", "b"], renames={"a": "b", "b": "a"}).stored == {"b": "a", "a": "b"}


def test_found_names_take_their_slots_along():
    result = Edits().with_found({NAMES[0]: "kernel"}).apply(tensors(NAMES))

    assert result.renamed == {NAMES[0]: "kernel", NAMES[1]: "kernel/adam_m"}


def test_a_name_as_it_is_shown_stays_in_the_top_scope():
    result = Edits({"x": "y"}, ("z",)).apply(
        tensors(["my/x:0", "my/z"]), {"my/x:0": "x", "my/z": "z"}, "my/"
    )

    assert result.stored == {"my/y": "my/x:0"}


@pytest.mark.parametrize("glob", ["lab/block_0", "*_0/q/w", "new/block_0/*"])
def test_a_drop_goes_by_the_old_name_or_the_new(glob):
    assert list(edited(renames={"lab": "new"}, drops=(glob,)).dropped) == NAMES[:2]


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        (
            {"drops": ("lab/blok_0",)},
            r"--drop lab/blok_0 matches no .*nearest name is lab/block_0\)",
        ),
        ({"renames": {"lab/blok_*": "x*"}}, r"matches no tensor .*nearest name is lab/block_\*\)"),
        (
            {"renames": {"lab/block_*": "x"}},
            "block_0/q/w and lab/block_11/q/w would both be called",
        ),
        ({"steps": (Step("reshape", ["lab"], ["lab"], {"shape": [5]}),)}, r"not fit .* \(2, 12\)"),
        ({"steps": (Step("concatenate", [NAMES[0], "lab/k"], ["x"]),)}, "matches no tensor"),
    ],
)
def test_an_edit_that_cannot_hold_is_refused(edits, complaint):
    with pytest.raises(SourceError, match=complaint):
        edited(**edits)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("{transpose: a}", {"a": TABLE.T}),
        ("{permute: a, axes: [1, 0]}", {"a": TABLE.T}),
        ("{reshape: a, shape: [-1, 3]}", {"a": TABLE.reshape(8, 3)}),
        ("{slice: a, axis: 1, start: 2, stop: 5}", {"a": TABLE[:, 2:5]}),
        ("{split: a, into: [x, y]}", {"x": TABLE[:1], "y": TABLE[1:]}),
        ("{split: a, into: [x, y], axis: -1, sizes: [9, 3]}", {"y": TABLE[:, 9:]}),
        ("{split: a, into: [x, y, z], axis: 1, groups: 2}", {"y": TABLE[:, [2, 3, 8, 9]]}),
        ("{concatenate: [b, a], into: x, axis: 1}", {"x": np.hstack([TABLE + 1, TABLE])}),
    ],
)
def test_the_converter_and_the_reference_each_carry_out_an_operation(read, step, expected):
    text = f"operations: [{step}]"
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    stored = tensors("ab")

    result = read(text).apply(stored)
    disclosures.begin({RENAMES: {"names": result.renamed, "steps": list(map(vars, result.steps))}})
    theirs = worker.Edits()
    disclosures.begin({})
    made = theirs.made(lambda name: stored[name].read())

    for name, values in expected.items():
        assert result.tensors[name].shape == values.shape
        np.testing.assert_array_equal(result.tensors[name].read(), values)
        np.testing.assert_array_equal(made[theirs.keys(stored)[name]], values)


def test_the_schema_lists_the_operations_and_their_options():
    listed = [list(each["properties"]) for each in SCHEMA["$defs"]["operation"]["oneOf"]]

    assert {kind: tuple(options) for kind, *options in listed} == OPTIONS
    assert OPTIONS.keys() == OPERATIONS.keys()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("extends: bert\nrenames: {}", r"line 2: unknown key renames \(did you mean rename\?"),
        ("rename:\n  a: b\n  a: c", "line 3: a is given twice"),
        ("rename:\n  a: b_*", "line 2: b_. has more wildcards"),
        ("rename:\n  a:", "line 2: expected one value"),
        ("set:\n  dtype: float16", "line 2: set: dtype is set by --dtype"),
        ("operations:\n- transpose: a\n- exec: a", "line 3: unknown key exec"),
        ("operations:\n- transpose: a\n  axis: 1", "line 3: unknown key axis"),
        ("operations:\n- axis: 1", "line 2: expected one operation"),
        ("operations:\n- split: a", "line 2: split needs `into`"),
        ("operations:\n- split: a\n  into: b", "line 3: expected two names"),
        ("operations:\n- split: a\n  into: [b, c]\n  groups: 0", "line 4: groups takes numbers"),
        ("operations:\n- reshape: a\n  shape: [1.5]", "line 3: shape takes whole numbers"),
        ("drop:\n- a\n- c", "line 3: drop c matches no tensor"),
        ("\noperations:\n- {split: a, into: [x, y, z]}", "line 3: split .* 2 is not 3 equal parts"),
        ("operations:\n- {permute: a, axes: [0, 5]}", "line 2: permute .* does not fit a"),
        ("operations:\n- {slice: a, stop: 3}", "line 2: slice .* no part of an axis of 2"),
    ],
)
def test_each_mistake_in_a_file_has_its_line(read, text, complaint):
    with pytest.raises((UsageError, SourceError), match=f"map.yaml, {complaint}"):
        read(text).apply(tensors("ab"))


def test_a_written_file_reads_back_whatever_the_names_hold(read):
    content = {
        "extends": "bert",
        "rename": {"*/a: #b": "*/c", "1": "no", "x\ny": ""},
        "operations": [{"split": "a", "into": ["b", "c"], "axis": -1}],
        "drop": ["*"],
        "set": {"layer_norm_eps": 1e-5},
    }

    text = mapping_text(content, ["A draft."], {"1": "It may be\ndrop: [2]"})

    assert read(text).file == content == MappingFile.read(content).edits_under(Edits()).file
    assert text.startswith("# A draft.\n")
    assert "  # It may be\n  # drop: [2]\n  '1': 'no'\n" in text


def test_flags_win_over_the_file():
    file = MappingFile.read({"extends": "bert", "set": {"a": 1, "b": 1}, "rename": {"x": "y"}})

    assert file.under(Recipe(set={"a": 2})) == Recipe(as_family="bert", set={"a": 2, "b": 1})
    assert file.under(Recipe(as_family="albert")).as_family == "albert"
    assert file.edits_under(Edits({"x": "z"})).renames == {"x": "z"}


def test_the_manuals_example_is_valid(read):
    (text,) = re.findall(r"```yaml\n(.*?)```", text_of("mapping.md"), re.DOTALL)

    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    assert read(text).file == yaml.safe_load(text)


def test_the_remedies_reach_all_layers_and_nothing_that_is_needed():
    def in_layers(*names):
        return [f"layer_{n}/{name}/{leaf}" for n in (0, 1) for name in names for leaf in "wb"]

    unknown, used = [*in_layers("attention/querry"), "crf/[a]"], in_layers("attention/key")

    words = shlex.split(remedy(unknown, in_layers("attention/query"), used).replace(";", ""))

    assert [words[n + 1] for n, word in enumerate(words) if word.startswith("--")] == [
        "layer_*/attention/querry=layer_*/attention/query",
        "layer_*/attention/querry",
        "crf",
    ]


def test_a_tensor_that_is_needed_at_once_is_only_offered_a_misspelt_one():
    missing = "layer_0/intermediate/kernel"

    assert respelling(missing, "layer_0/intermedate/kernel").endswith(
        "--rename 'layer_*/intermedate=layer_*/intermediate'"
    )
    assert respelling(missing, "layer_1/intermediate/kernel") is None
    assert respelling(missing, "layer_0/output/kernel") is None
