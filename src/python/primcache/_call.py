"""Turns an op's arguments into a call of the library."""

import functools
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

from . import _native
from ._arrays import Array, refuse_lazy, result
from ._context import Context, default_context

# "relu", ("clip", 0, 6), ("add", array) or ("accumulate", 0.5).
PostOp = str | tuple[Any, ...]
PostOps = Sequence[PostOp]
# One for all spatial dims, or one for each.
Sizes = int | Sequence[int]

_WRITTEN = "dst", "dst_state", "dst_cell"
prepared = functools.lru_cache(maxsize=1024)(_native.Op)


def function(step: PostOp) -> tuple[str, tuple[float, ...]]:
    """The library's name for a post-op, and its alpha and beta."""
    name, *rest = (step,) if isinstance(step, str) else step
    if rest and not isinstance(rest[0], Real):
        return f"binary_{name}", ()
    return "sum" if name == "accumulate" else f"eltwise_{name}", tuple(map(float, rest))


def sizes(given: Sizes, rank: int) -> tuple[int, ...]:
    each = tuple(given) if isinstance(given, Sequence) else (given,)
    return each * rank if len(each) == 1 else each


def call(
    context: Context | None,
    kind: str,
    arrays: dict[str, Array],
    post_ops: PostOps = (),
    repeated: Sequence[tuple[str, Array]] = (),
    *,
    floats: bool = False,
    image: bool = False,
    **attributes: Any,
) -> Array:
    """Leaves out each array that is None, and returns dst.

    If that is None it makes one, as result() does, of the shape that the op needs.
    """
    out = arrays.pop("dst")
    names = [*arrays, *(name for name, _ in repeated)]
    given = [*arrays.values(), *(array for _, array in repeated)]
    steps = []
    for step in [post_ops] if isinstance(post_ops, str) else post_ops:
        steps.append(function(step))
        if steps[-1][0].startswith("binary_"):
            names.append("post_op_src")
            given.append(step[1])
    op = prepared(kind, (*names, "dst"), tuple(steps), **attributes)
    if torch := sys.modules.get("torch"):
        for name, array in zip((*names, "dst"), (*given, out)):
            refuse_lazy(array)
            if name in _WRITTEN and isinstance(array, torch.Tensor):
                torch.autograd.graph.increment_version(array)
    if out is None:
        out = result(given[0], op.shape(*given, None), floats=floats, image=image)
    op.run(context or default_context(), *given, out)
    return out
