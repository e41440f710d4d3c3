"""Runs a PyTorch model's layers on primcache, for inference on the CPU.

model = primcache.torch.optimize(model, budget="64MiB")
"""

import fnmatch
import warnings
from collections.abc import Iterable
from copy import deepcopy
from typing import Literal, TypeVar

import torch
from torch import nn

from .. import Context, InvalidArgumentError

_LEAST_PYTORCH = "2.6"
if torch.__version__ < _LEAST_PYTORCH:
    raise ImportError(
        f"primcache.torch needs PyTorch {_LEAST_PYTORCH} or newer, and this is {torch.__version__}"
    )

from . import _hand_over, _watch
from ._compare import Comparison, compare_models
from ._explain import Explanation, explain
from ._forward import forward_of
from ._kernels import Settings
from ._layers import Layer, judge
from ._sequential import Sequence

__all__ = [
    "Comparison",
    "Explanation",
    "compare",
    "context_of",
    "explain",
    "optimize",
    "undo",
]

Model = TypeVar("Model", bound=nn.Module)


def _check(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(
            f"a model is a torch.nn.Module, and this is a {type(model).__name__}"
        )


def _excluded(model: nn.Module, patterns: Iterable[str]) -> set[nn.Module]:
    named = list(model.named_modules(remove_duplicate=False))
    found: set[nn.Module] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = [
            module
            for name, module in named
            if name == pattern or fnmatch.fnmatchcase(name, pattern)
        ]
        if not matches:
            raise InvalidArgumentError(
                f"exclude has {pattern!r}, which names no module of the model"
            )
        found.update(each for module in matches for each in module.modules())
    return found


def optimize(
    model: Model,
    *,
    budget: int | str | None = None,
    context: Context | None = None,
    math: Literal["strict", "bf16"] | None = None,
    int8: bool = False,
    exclude: Iterable[str] = (),
    hand_over: bool = False,
) -> Model:
    """Changes `model` in place so that its layers run on primcache, and returns it.

    They run in `context`, or else in a new one whose primitives stay within `budget`.
    `math="bf16"` and `int8` trade some accuracy for speed. The modules that `exclude`
    names stay in PyTorch. `hand_over` frees PyTorch's copy of the weights that are packed.
    """
    _check(model)
    settings = Settings(budget, context, math, bool(int8))
    excluded = _excluded(model, exclude)
    undo(model)
    layers: list[Layer] = []
    for module in model.modules():
        kind = judge(module)
        if module not in excluded and not isinstance(kind, str):
            layers.append(kind(module, settings))
    for module in model.modules():
        if Sequence.suits(module):
            Sequence(module, settings)
    alone = _hand_over.untied(model) if hand_over else set()
    for layer in layers:
        layer.prepare(alone)
    if not any(row.taken for row in explain(model)):
        warnings.warn(
            f"primcache takes nothing from this model.\n{explain(model).summary()}",
            stacklevel=2,
        )
    return model


def undo(model: Model) -> Model:
    """Makes `model` a plain PyTorch model again, frees its packed weights, and returns it."""
    _check(model)
    for module in model.modules():
        _hand_over.take_back(module)
        if forward := forward_of(module):
            forward.leave()
            _watch.forget(forward.settings, module.parameters(recurse=False))
    return model


def context_of(model: nn.Module) -> Context:
    """The context of an optimized model, for its statistics and manifest."""
    _check(model)
    for module in model.modules():
        if forward := forward_of(module):
            return forward.settings.context
    raise InvalidArgumentError("no layer of this model runs on primcache")


def compare(model: nn.Module, *inputs: object, **keywords: object) -> Comparison:
    """Calls the model on primcache and in plain PyTorch, and reports how they differ.

    It makes a plain copy. A model that is not optimized is compared with an optimized copy.
    """
    _check(model)
    ours = model if any(map(forward_of, model.modules())) else optimize(deepcopy(model))
    return compare_models(
        ours, undo(deepcopy(model)), context_of(ours), inputs, keywords
    )
