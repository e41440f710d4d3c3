"""Runs a PyTorch model's layers on primcache, for inference on the CPU.

model = primcache.torch.optimize(model, budget="64MiB")
"""

from collections.abc import Iterator
from typing import TypeVar

from torch import nn

from .. import Context, InvalidArgumentError
from . import _adopt, _fusion, _layers, _packed, _scope
from ._explain import Explanation, explain

__all__ = ["Explanation", "context_of", "explain", "optimize", "undo"]

Model = TypeVar("Model", bound=nn.Module)


def _modules(model: nn.Module) -> Iterator[nn.Module]:
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(
            f"a model is a torch.nn.Module, and this is a {type(model).__name__}"
        )
    yield from model.modules()


def optimize(
    model: Model, *, budget: int | str | None = None, int8: bool = False
) -> Model:
    """Changes `model` in place so that its layers run on primcache, and returns it.

    The model gets a context of its own, whose primitives stay within `budget`. With
    `int8`, linear layers use dynamic int8, which changes their results a little. A call
    that primcache cannot run, such as one that needs gradients, runs in PyTorch.
    """
    settings = _adopt.Settings(budget, int8)
    undo(model)
    roles = {module: _layers.roles_of(module) for module in _modules(model)}
    for module, own in roles.items():
        _packed.align(module)
        if own:
            _adopt.adopt(module, own, settings)
    # These depend on which layers have been taken.
    scopes = _scope.scopes(model)
    for module in [module for module, own in roles.items() if not own]:
        own = (_fusion.fused,) if _fusion.has_chains(module) else ()
        own += (_scope.scoped,) if module in scopes else ()
        if own:
            _adopt.adopt(module, own, settings)
    return model


def undo(model: Model) -> Model:
    """Makes `model` a plain PyTorch model again, frees its packed weights, and returns it."""
    for module in _modules(model):
        if _adopt.release(module):
            _packed.forget(module.parameters(recurse=False))
    return model


def context_of(model: nn.Module) -> Context:
    """The context of an optimized model, for its statistics and manifest."""
    for module in _modules(model):
        if state := _adopt.state_of(module):
            return state.settings.context
    raise InvalidArgumentError("no layer of this model runs on primcache")
