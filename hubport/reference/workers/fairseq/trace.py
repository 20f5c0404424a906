"""Watches one forward pass of a plug-in's model, and writes its operations to trace.json.

Only their order matters, so the model gets neither its weights nor its dictionary.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any, Iterator

import torch
from torch.overrides import TorchFunctionMode

from ..recording import Recording
from ..serve import serve
from ..wire import FairseqRequest
from . import setup

IDS = ((0, 7, 5, 6, 2), (0, 6, 4, 2, 1))
"""Two texts, of which one is padded."""
SYMBOLS = 8

_KINDS = {
    **dict.fromkeys(("matmul", "bmm", "mm"), "product"),
    **dict.fromkeys(("add", "radd", "iadd", "sub", "rsub"), "add"),
    **dict.fromkeys(("mul", "rmul", "imul"), "scale"),
    **dict.fromkeys(("view", "reshape", "contiguous", "to", "float", "type_as", "expand"), "view"),
    **dict.fromkeys(("unsqueeze", "squeeze", "t", "get", "getitem"), "view"),
    **dict.fromkeys(("transpose", "swapaxes", "permute"), "view"),
    "softmax": "softmax",
    "einsum": "product",
    "scaled_dot_product_attention": "attention",
}
_READS_ONLY_THE_FIRST = ("type_as", "to", "view_as", "expand_as", "getitem")


class Watcher(TorchFunctionMode):
    def __init__(self, model: Any, ids: Any) -> None:
        super().__init__()
        self.operations: list[dict[str, Any]] = []
        self._ids = ids
        self._made: dict[int, tuple[int, Any]] = {}
        """Each tensor's operation. The tensor is kept, so that no other gets its id."""
        for name, tensor in model.state_dict(keep_vars=True).items():
            if id(tensor) not in self._made:
                self._made[id(tensor)] = self._add("tensor", [], names=[]), tensor
            self.operations[self._made[id(tensor)][0]]["names"].append(name)

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if results := list(_tensors(result)):
            number = self._record(func.__name__.strip("_"), args, kwargs or {}, results[0].dim())
            self._made.update({id(tensor): (number, tensor) for tensor in results})
        return result

    def _record(self, name: str, args: Any, options: dict[str, Any], rank: int) -> int:
        if name == "embedding":
            is_text = args[0].numel() == self._ids.numel() and args[0].max() == self._ids.max()
            return self._add("lookup" if is_text else "position lookup", [args[1]])
        if name == "linear":
            return self._affine("product", *args, *options.values())
        if name == "layer_norm":
            given = dict(zip(("input", "shape", "weight", "bias"), args), **options)
            return self._affine("scale", args[0], given.get("weight"), given.get("bias"))
        if name == "multi_head_attention_forward" and options.get("use_separate_proj_weight"):
            weights = (options[f"{each}_proj_weight"] for each in "qkv")
            projected = [self._affine("product", x, weight) for x, weight in zip(args, weights)]
            return self._affine("product", self._add("attention", projected), *args[11:13])
        inputs = list(_tensors([args, list(options.values())]))
        kind = _KINDS.get(name, "other")
        if name == "einsum":
            return self._add(kind, inputs, equation=args[0])
        count = 1 if name in _READS_ONLY_THE_FIRST else 3 if kind == "attention" else None
        return self._add(kind, inputs[:count], order=_order(name, args, options, rank))

    def _affine(self, kind: str, x: Any, weight: Any, bias: Any = None) -> int:
        return self._add("add", [self._add(kind, [x, weight]), bias])

    def _add(self, kind: str, inputs: list[Any], **details: Any) -> int:
        """An input is a tensor, or the number of an operation."""
        numbers = [x if isinstance(x, int) else self._made.get(id(x), (None,))[0] for x in inputs]
        known = [number for number in numbers if number is not None]
        self.operations.append({"kind": kind, "inputs": known, **details})
        return len(self.operations) - 1


def _order(name: str, args: Any, options: dict[str, Any], rank: int) -> list[int] | None:
    """For each axis of the result, that of the input. A softmax's own axis counts as the last."""
    numbers = [n for each in (*args[1:], *options.values()) for n in _numbers(each)]
    if name == "permute":
        return numbers
    if name == "softmax":
        numbers = [numbers[0], -1]
    elif name == "get" and rank > 1:  # `.T` or `.mT`
        numbers = [-2, -1]
    elif name not in ("transpose", "swapaxes"):
        return None
    order = list(range(rank))
    order[numbers[0]], order[numbers[1]] = order[numbers[1]], order[numbers[0]]
    return order


def _numbers(value: Any) -> list[int]:
    values = value if isinstance(value, (list, tuple)) else [value]
    return [each for each in values if isinstance(each, int)]


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for each in value:
            yield from _tensors(each)


class Trace:
    def __init__(self, request: FairseqRequest) -> None:
        state = setup.load_state(request)
        from fairseq.data import Dictionary
        from fairseq.tasks.masked_lm import MaskedLMTask

        dictionary = Dictionary()
        for number in range(SYMBOLS):
            dictionary.add_symbol(str(number))
        task = MaskedLMTask(argparse.Namespace(seed=1), dictionary)
        self.model = setup.build_model(task, setup.model_config(state, {})).float().eval()

    def round_weights(self, dtype: str) -> None:
        """It has none."""

    def record(self) -> Recording:
        ids = torch.tensor(IDS)
        with torch.no_grad(), Watcher(self.model, ids) as watcher:
            self.model(ids)
        Path("trace.json").write_text(json.dumps(watcher.operations), encoding="utf-8")
        return Recording("a trace", [], [])


if __name__ == "__main__":
    serve(Trace)
