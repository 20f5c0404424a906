"""Reads a pickle as data.

`pickletools` splits the stream into opcodes, and this module interprets them. Unlike a
`pickle.Unpickler` with a strict `find_class`, it never holds a real class or function: a global is
only a name, so the stream has nothing to call and nothing to alter.
"""

import pickletools
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, cast

from hubport.formats.pickled_values import (
    CHARACTERS_PER_VALUE,
    PLAIN_VALUES,
    PickleError,
    PickleLimitError,
    Rules,
    StandIn,
    check_unfolded,
    checked_key,
    text_from_python2,
)

MAX_PICKLE_BYTES = 256 << 20
MAX_PICKLE_STEPS = 5_000_000
"""Opcodes run plus items copied. A tensor takes about 30, a dictionary symbol 5."""
MAX_INTEGER_BITS = 1000
"""Python can neither print a very long integer nor make a float of it."""

_PYTHON2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_LITERALS = frozenset(
    {"BININT", "BININT1", "BININT2", "FLOAT", "BINFLOAT"}
    | {"NONE", "UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
    | {"SHORT_BINBYTES", "BINBYTES", "BINBYTES8"}
)
_FRESH_VALUES: Mapping[str, Callable[[], object]] = {
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}


def unpickle(
    stream: BinaryIO,
    *,
    rules: Rules | None = None,
    load_persistent: Callable[[Any], object] | None = None,
    allowance: int = 1,
) -> object:
    """Read one pickle, and leave `stream` just after it. `rules` add to `PLAIN_VALUES`.

    It may take `allowance` times the usual number of steps.
    """
    steps = allowance * MAX_PICKLE_STEPS
    machine = _Machine({**PLAIN_VALUES, **(rules or {})}, load_persistent, steps)
    try:
        for opcode, argument, _ in pickletools.genops(cast(BinaryIO, _Metered(stream))):
            machine.step(opcode.name, argument)
        check_unfolded(saved := machine.stack.pop())
        return saved
    except LookupError as error:
        raise PickleError("it refers to a value that it never made") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise PickleError(str(error)[:200]) from error


class _Metered:
    """Refuses a declared length before any memory is set aside for it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._left = MAX_PICKLE_BYTES

    def read(self, size: int) -> bytes:
        self._spend(size)
        return self._stream.read(size)

    def readline(self) -> bytes:
        line = self._stream.readline(self._left + 1)
        self._spend(len(line))
        return line

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise PickleLimitError(f"more than {MAX_PICKLE_BYTES:,} bytes")


class _Machine:
    def __init__(
        self, rules: Rules, load_persistent: Callable[[Any], object] | None, steps: int
    ) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[object, object] = {}
        self._rules = rules
        self._load_persistent = load_persistent
        self._steps = self._steps_left = steps

    def step(self, opcode: str, argument: Any) -> None:
        self._spend(1)
        if opcode in _LITERALS:
            self.stack.append(argument)
        elif opcode in _FRESH_VALUES:
            self.stack.append(_FRESH_VALUES[opcode]())
        elif not (self._rearrange(opcode, argument) or self._fill(opcode)):
            value = self._make(opcode, argument)  # May replace `self.stack`.
            self.stack.append(value)

    def _rearrange(self, opcode: str, argument: Any) -> bool:
        """Run an opcode that only moves values about, if this is one."""
        match opcode:
            case "PUT":
                self._memo[checked_key(argument)] = self.stack[-1]
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                self.stack.append(self._memo[argument])
            case "MARK":
                self._below_marks.append(self.stack)
                self.stack = []
            case "DUP":
                self.stack.append(self.stack[-1])
            case "POP" if self.stack:
                self.stack.pop()
            case "POP" | "POP_MARK":
                self._pop_to_mark()
            case _:
                return opcode in ("PROTO", "FRAME", "STOP")
        return True

    def _fill(self, opcode: str) -> bool:
        """Run an opcode that adds to an object made earlier, if this is one."""
        match opcode:
            case "APPEND" | "APPENDS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_to_mark()
                target = self.stack[-1]
                list.extend(target.list_items if isinstance(target, StandIn) else target, items)
            case "SETITEM" | "SETITEMS":
                pairs = _paired(self._pop(2) if opcode == "SETITEM" else self._pop_to_mark())
                target = self.stack[-1]
                dict.update(target.dict_items if isinstance(target, StandIn) else target, pairs)
            case "ADDITEMS":
                members = self._pop_to_mark()
                set.update(self.stack[-1], map(checked_key, members))
            case "BUILD":
                state = self.stack.pop()
                if isinstance(self.stack[-1], StandIn):
                    self.stack[-1].state = state
                # A state dict carries module versions as an attribute, which nothing here needs.
                elif not isinstance(self.stack[-1], dict):
                    raise PickleError("it sets attributes on a plain value")
            case _:
                return False
        return True

    def _make(self, opcode: str, argument: Any) -> object:
        match opcode:
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(int(opcode[-1])))
            case "TUPLE":
                return tuple(self._pop_to_mark())
            case "LIST":
                return self._pop_to_mark()
            case "DICT":
                return _paired(self._pop_to_mark())
            case "FROZENSET":
                return frozenset(map(checked_key, self._pop_to_mark()))
            case "INT" | "LONG" | "LONG1" | "LONG4":
                return _checked_integer(argument)
            case "BYTEARRAY8":
                return bytes(argument)
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":
                return text_from_python2(argument.encode("latin-1"))
            case "BINPERSID" if self._load_persistent:
                return self._load_persistent(self.stack.pop())
        return self._make_from_global(opcode, argument)

    def _make_from_global(self, opcode: str, argument: Any) -> object:
        match opcode:
            case "GLOBAL":
                return self._global(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                return self._global(*self._pop(2))
            case "REDUCE" | "NEWOBJ":
                return self._call(*self._pop(2))
            case "NEWOBJ_EX":
                return self._call(*self._pop(3))
            case "INST":
                return self._call(self._global(*argument.split(" ", 1)), tuple(self._pop_to_mark()))
            case "OBJ":
                callee, *args = self._pop_to_mark()
                return self._call(callee, tuple(args))
        raise PickleError(f"it uses the opcode {opcode}, which checkpoints do not")

    def _global(self, module: object, name: object) -> StandIn:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise PickleError("it names a global with something other than text")
        self._spend_on_copies(module, name)
        return StandIn(f"{_PYTHON2_MODULES.get(module, module)}.{name}", called=False)

    def _call(self, callee: object, args: object, kwargs: object = None) -> object:
        match callee, args, kwargs or {}:
            case StandIn(name, called=False), tuple(args), _ if name in self._rules and not kwargs:
                self._spend_on_copies(*args)
                return self._rules[name](*args)
            case StandIn(name, called=False), tuple(args), dict(kwargs):
                return StandIn(name, args, kwargs)
            case StandIn(), tuple(args), dict(kwargs):
                self._spend_on_copies(args)
                return StandIn("operator.call", (callee, *args), kwargs)
        raise PickleError("it calls something that is not a class or function")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self._below_marks.pop()
        return items

    def _spend_on_copies(self, *values: object) -> None:
        """A few bytes of pickle can ask for one more copy of anything large that came before."""
        for value in values:
            if isinstance(value, str | bytes):
                self._spend(len(value) // CHARACTERS_PER_VALUE)
            elif isinstance(value, tuple | list | dict | set | frozenset):
                self._spend(len(value))

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise PickleLimitError(f"more than {self._steps:,} steps")


def _checked_integer(value: int) -> int:
    if value.bit_length() > MAX_INTEGER_BITS:
        raise PickleLimitError(f"an integer has more than {MAX_INTEGER_BITS:,} bits")
    return value


def _paired(items: list[Any]) -> dict[object, object]:
    return dict(zip(map(checked_key, items[::2]), items[1::2], strict=True))
