"""Turns an op's arguments into a call of the library."""

import functools
from collections.abc import Sequence
from numbers import Real
from typing import Any

from . import _native
from ._arrays import Array
from ._context import Context, default_context

# "relu", ("clip", 0, 6), ("add", array) or ("accumulate", 0.5).
PostOp = str | tuple[Any, ...]
PostOps = Sequence[PostOp]
# One for all spatial dims, or one for each.
Sizes = int | Sequence[int]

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
    **attributes: Any,
) -> Array:
    """Leaves out each array that is None, and returns dst."""
    names, given = [*arrays], [*arrays.values()]
    for name, array in repeated:
        names.append(name)
        given.append(array)
    steps = []
    for step in [post_ops] if isinstance(post_ops, str) else post_ops:
        steps.append(function(step))
        if steps[-1][0].startswith("binary_"):
            names.append("post_op_src")
            given.append(step[1])
    op = prepared(kind, tuple(names), tuple(steps), **attributes)
    op.run(context or default_context(), *given)
    return arrays["dst"]
