"""Gives a module a new forward() and leaves the rest of it alone.

The module's class is swapped for a subclass, so its parameters, hooks and identity stay.
"""

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import Any

from torch import nn

from .. import Context, default_context

Forward = Callable[..., Any]
# Makes a forward() that stands in for the one that it is given.
Role = Callable[[Forward], Forward]

_contexts: "weakref.WeakValueDictionary[int, Context]" = weakref.WeakValueDictionary()
_numbers = itertools.count(1)


def context_numbered(number: int) -> Context:
    """An exported graph may outlive its model. Any context gives it the same results."""
    return _contexts.get(number) or default_context()


class Settings:
    """What the modules of one model share. A copy has a new context."""

    def __init__(self, budget: int | str | None, int8: bool) -> None:
        self.budget, self.int8 = budget, bool(int8)
        self.context = Context(budget=budget)
        self.number = next(_numbers)
        _contexts[self.number] = self.context

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.budget, self.int8)


class State:
    """What one module has done. A copy starts afresh."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.calls = 0
        # Why the latest call that ran in PyTorch did so, and how many did.
        self.reason = ""
        self.declined = 0
        # Found when first needed: a fused module's program, and whether a scope has images.
        self.program: Any = None
        self.has_images: bool | None = None
        # A linear layer's, by its post-ops. Each is a weak reference.
        self.shortcuts: dict[str, Callable[[], Any]] = {}

    def decline(self, reason: str) -> None:
        self.reason = reason
        self.declined += 1

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self.settings,)


def _blank(base: type, roles: tuple[Role, ...]) -> Any:
    return object.__new__(_subclass(base, roles))


@functools.cache
def _subclass(base: Any, roles: tuple[Role, ...]) -> type:
    forward = base.forward
    for role in roles:
        forward = functools.wraps(base.forward)(role(forward))

    def reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
        return _blank, (base, roles), self.__getstate__()

    members = {
        "forward": forward,
        "__reduce_ex__": reduce,
        "_primcache": None,
        "_primcache_roles": roles,
        # Libraries name a model, and look it up, by these.
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
    }
    made: type = type(base)(base.__name__, (base,), members)
    return made


def adopt(module: nn.Module, roles: tuple[Role, ...], settings: Settings) -> None:
    if "forward" not in vars(module):
        base: type = type(module)
        module.__class__ = _subclass(base, roles)
        module._primcache = State(settings)


def release(module: nn.Module) -> bool:
    """Says whether the module had been adopted."""
    if "_primcache_roles" in vars(type(module)):
        module.__class__ = type(module).__base__
    return vars(module).pop("_primcache", None) is not None


def state_of(module: nn.Module) -> State | None:
    state: State | None = vars(module).get("_primcache")
    return state


def roles_of(module: Any) -> tuple[Role, ...]:
    """Empty if anything has since replaced the module's forward()."""
    if module is None or state_of(module) is None or "forward" in vars(module):
        return ()
    roles: tuple[Role, ...] = vars(type(module)).get("_primcache_roles", ())
    return roles
