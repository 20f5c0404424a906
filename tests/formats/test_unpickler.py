import argparse
import collections
import datetime
import enum
import io
import os
import pickle
import sys

import numpy as np
import pytest

from hubport.formats.pickled_values import PickleError, PickleLimitError, StandIn
from hubport.formats.unpickler import unpickle
from tests.formats.support import Call


class Colour(enum.Enum):
    RED = "red"


class Node:
    """Shaped like an omegaconf container, whose children point back at it."""

    def __init__(self, parent=None):
        self.parent = parent
        self.children = []


class Table(dict):
    pass


class Row(list):
    pass


@pytest.fixture(params=range(6), ids="protocol{}".format)
def protocol(request):
    return request.param


def loads(data):
    return unpickle(io.BytesIO(data))


def through(value, protocol=2):
    return loads(pickle.dumps(value, protocol))


def test_plain_values(protocol):
    values = [None, True, False, -1, 70_000, 1 << 80, 0.5, 1 - 2j, "naïve\n", b"", b"\xff\0"]
    values += [(), (1,), (1, 2, 3, 4), list(range(1500)), {(1, "a"): [2]}, {1, 2}, frozenset({3})]
    result = through(values, protocol)
    assert result == values
    assert list(map(type, result)) == list(map(type, values))


def test_dict_variants_become_dicts(protocol):
    ordered = collections.OrderedDict(b=1, a=2)
    ordered._metadata = {"version": 1}
    result = through([ordered, collections.defaultdict(list, c=[3])], protocol)
    assert [list(found.items()) for found in result] == [[("b", 1), ("a", 2)], [("c", [3])]]
    assert {type(found) for found in result} == {dict}


def test_numpy_scalars_become_python_values(protocol):
    scalars = [np.float64(0.1), np.float16(1.5), np.int64(-3), np.uint8(200), np.bool_(True)]
    scalars += [np.complex64(1j), np.str_("gelu"), np.str_("")]
    result = through(scalars, protocol)
    assert [(type(found), found) for found in result] == [
        (type(scalar.item()), scalar.item()) for scalar in scalars
    ]


def test_other_numpy_objects_are_stand_ins():
    result = through([np.arange(3), np.datetime64("2020-01-01")])
    assert [type(found) for found in result] == [StandIn, StandIn]


def test_python2_strings_hold_text_or_numpy_bytes():
    assert loads(b"\x80\x02U\x05caf\xc3\xa9.") == "café"
    dtype = b"cnumpy\ndtype\nU\x02f4K\0K\x01\x87R(K\x03U\x01>NNNtb"
    assert loads(b"cnumpy.core.multiarray\nscalar\n" + dtype + b"U\x04\xbf\x80\0\0\x86R.") == -1


def test_instance_keeps_its_state(protocol):
    found = through(argparse.Namespace(arch="roberta", lr=[0.1]), protocol)
    assert (found.name, found.args) == ("argparse.Namespace", ())
    assert found.state == {"arch": "roberta", "lr": [0.1]}


def test_call_keeps_its_arguments(protocol):
    colour, delay, cls = through([Colour.RED, datetime.timedelta(2), Node], protocol)
    assert colour.args[-1] in ("red", "RED")  # Which one depends on the version of Python.
    assert (delay.name, delay.args, delay.called) == ("datetime.timedelta", (2, 0, 0), True)
    assert (cls.name, cls.called) == (f"{__name__}.Node", False)


def test_container_subclass_keeps_its_items():
    table, row = through([Table(a=1, b=2), Row([3])])
    assert (table.dict_items, row.list_items) == ({"a": 1, "b": 2}, [3])


def test_cycles(protocol):
    root = Node()
    root.children.append(Node(root))
    found = through(root, protocol)
    assert found.state["children"][0].state["parent"] is found
    assert repr(found) == f"<stand-in for {__name__}.Node(...)>"


def test_nothing_is_called(tmp_path, protocol):
    found = through(Call(os.mkdir, str(tmp_path / "made")), protocol)
    assert (found.name, found.args) == (f"{os.name}.mkdir", (str(tmp_path / "made"),))
    assert not (tmp_path / "made").exists()


def test_nothing_is_imported(tmp_path, monkeypatch):
    (tmp_path / "user_plugin.py").write_text("class Model: pass")
    monkeypatch.syspath_prepend(tmp_path)
    assert loads(b"(iuser_plugin\nModel\n.").name == "user_plugin.Model"
    assert "user_plugin" not in sys.modules


def test_build_cannot_alter_a_real_class():
    found = loads(b"cargparse\nNamespace\nN}Vplanted\nK\x01s\x86b.")
    assert found.state == (None, {"planted": 1})
    assert not hasattr(argparse.Namespace, "planted")
    assert not hasattr(found, "planted")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"h\x05.", "never made"),
        (b"K\x01)R.", "not a class or function"),
        (b"]}b.", "attributes on a plain value"),
        (b"\x82\x01.", "EXT1"),
        (b"c__builtin__\nbytes\nJ\xff\xff\xff\x7f\x85R.", "unknown way"),
        (b"c_codecs\nencode\nVa\nVrot13\n\x86R.", "unknown way"),
        (b"\x8e" + (1 << 50).to_bytes(8, "little"), "more than 268,435,456 bytes"),
        pytest.param(b"})" + b"\x85" * 1000 + b"Ns.", "a key has more than", id="deep key"),
    ],
)
def test_malformed_pickle(data, cause):
    with pytest.raises(PickleError, match=cause):
        loads(data)


def test_repeated_copies_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr("hubport.formats.unpickler.MAX_PICKLE_STEPS", 10_000)
    items = [0] * 1000
    assert through([Call(list, items) for _ in range(2)]) == [items, items]
    with pytest.raises(PickleLimitError):
        through([Call(list, items) for _ in range(20)])
