"""A class of transformers, made to compute as the original does for the time of a comparison.

A correction is data, since a re-check reads it from the folder's evidence. It can only give another
plain value to what the class has already, and names nothing that is imported or evaluated.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from inspect import ismethod
from typing import Any

from hubport.parity.target import Correction


def correct(model: Any, corrections: Iterable[Correction]) -> ExitStack:
    """Change a torch module in place. Closing the result changes it back."""
    with ExitStack() as undo:
        for each in corrections:
            modules = [module for module in model.modules() if type(module).__name__ == each.module]
            if not modules or not all(_fits(module, each) for module in modules):
                raise ValueError(f"{type(model).__name__} has nothing to correct as in {each}")
            for module in modules:
                before = getattr(module, each.member)
                if each.argument:
                    setattr(module, each.member, _with_other_argument(before, each))
                    undo.callback(delattr, module, each.member)
                else:
                    setattr(module, each.member, each.value)
                    undo.callback(setattr, module, each.member, before)
        return undo.pop_all()


def _fits(module: Any, correction: Correction) -> bool:
    if correction.member.startswith("_"):
        return False
    member = getattr(module, correction.member, None)
    return ismethod(member) if correction.argument else type(member) is type(correction.value)


def _with_other_argument(method: Callable[..., Any], correction: Correction) -> Callable[..., Any]:
    def corrected(*arguments: Any, **keywords: Any) -> Any:
        if keywords.get(name := str(correction.argument)) == correction.instead_of:
            keywords[name] = correction.value
        return method(*arguments, **keywords)

    return corrected
