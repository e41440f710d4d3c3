"""The shapes of arrays, and new arrays for results."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._errors import InvalidArgumentError

# Anything that has __dlpack__.
Array = Any

_TYPES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "s32": "int32",
    "s8": "int8",
    "u8": "uint8",
}


def shape_of(array: Array, name: str = "src", least_rank: int = 0) -> list[int]:
    shape = _native.describe(array, name)[0]
    if len(shape) < least_rank:
        raise InvalidArgumentError(
            f"{name} has {len(shape)} dims, and needs {least_rank} or more"
        )
    return shape


def refuse_lazy(array: Array) -> None:
    """DLPack would show the values before their negation, and none for lazy zeros."""
    if hasattr(array, "is_neg") and (array.is_neg() or array._is_zerotensor()):
        raise InvalidArgumentError(
            "a tensor is a lazy negation or lazy zeros; give its clone()"
        )


def empty(like: Array, shape: Sequence[int], type: str) -> Array:
    """A PyTorch tensor if `like` is one, and otherwise a NumPy array."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(like, torch.Tensor):
        return like.new_empty(shape, dtype=getattr(torch, _TYPES[type]))
    if type == "bf16":
        raise InvalidArgumentError(
            "NumPy has no bfloat16; give the result's array as out"
        )
    return np.empty(shape, _TYPES[type])


def result(
    src: Array,
    shape: Sequence[int] | None = None,
    *,
    floats: bool = False,
    image: bool = False,
) -> Array:
    """Room for an op's result, with the type of `src` and by default its shape.

    With `floats`, an integer src gives float32. An `image` is channels-last if src is.
    """
    own, type, channels_last = _native.describe(src, "src")
    if floats and "f" not in type:
        type = "f32"
    shape = own if shape is None else shape
    if not (image and channels_last):
        return empty(src, shape, type)
    array = empty(src, [shape[0], *shape[2:], shape[1]], type)
    return (
        np.moveaxis(array, -1, 1)
        if isinstance(array, np.ndarray)
        else array.movedim(-1, 1)
    )
