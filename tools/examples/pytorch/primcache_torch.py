"""Swaps a PyTorch model's Linear and Conv2d for primcache's, through the C interface.

Tensors cross as DLPack, so none is copied. For inference on the CPU.

    cache = Cache("build/src/libprimcache_c.so", budget_bytes=32 << 20)
    model = swap(model.eval(), cache)
"""

import ctypes
import weakref
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import torch
from torch import nn


class _Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("capacity", c_size_t),
        ("budget_bytes", c_size_t),
        ("weight_budget_bytes", c_size_t),
        ("take_over_onednn_cache", c_int32),
    ]


class _Sizes(ctypes.Structure):
    _fields_ = [("values", POINTER(c_int64)), ("count", c_size_t)]


class _Attributes(ctypes.Structure):
    """The start of primcache_attributes; struct_size tells the library so."""

    _fields_ = [
        ("struct_size", c_size_t),
        ("bias", c_void_p),
        ("post_ops", c_void_p),
        ("post_op_count", c_size_t),
        ("math", c_char_p),
        ("strides", _Sizes),
        ("dilations", _Sizes),
        ("pad_begin", _Sizes),
        ("pad_end", _Sizes),
        ("groups", c_int64),
    ]


class _Operand(ctypes.Structure):
    _fields_ = [("tensor", c_void_p), ("weights", c_void_p)]


class Stats(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t)] + [
        (name, ctypes.c_uint64)
        for name in [
            "hits",
            "misses",
            "compiles",
            "evictions",
            "compile_nanoseconds",
            "compiles_ahead",
            "primitives",
            "entries",
            "bytes",
            "weight_packs",
            "weight_bytes",
        ]
    ]


_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class View:
    """A DLTensor over a tensor's own memory, which it keeps."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._capsule = torch.utils.dlpack.to_dlpack(tensor.detach())
        self._as_parameter_ = c_void_p(_pointer_in(self._capsule, b"dltensor"))


class Cache:
    """A primcache context."""

    def __init__(self, library: str, budget_bytes: int = 0) -> None:
        self.library = ctypes.CDLL(library)
        self.library.primcache_last_error.restype = c_char_p
        self.handle = c_void_p()
        # PyTorch has a oneDNN of its own inside it, whose cache this leaves on.
        options = _Options(ctypes.sizeof(_Options), 0, budget_bytes, 0, 1)
        self.call("context_create", byref(options), byref(self.handle))
        weakref.finalize(self, self.library.primcache_context_destroy, self.handle)

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, "primcache_" + name)(*arguments) != 0:
            raise RuntimeError(self.library.primcache_last_error().decode())

    def stats(self) -> Stats:
        stats = Stats(ctypes.sizeof(Stats))
        self.call("get_stats", self.handle, byref(stats))
        return stats


class _Op(nn.Module):  # type: ignore[misc]
    """Shares the parameters of the module that it replaces, and follows changes to them."""

    def __init__(self, original: nn.Module, cache: Cache) -> None:
        super().__init__()
        self.weight = original.weight
        self.bias = original.bias
        self._cache = cache
        self._attributes = _Attributes(ctypes.sizeof(_Attributes))
        self._weights = c_void_p()
        self._view = View(self.weight)
        self._seen = self._version_of_weight()
        cache.call("weights_create", self._view, None, None, byref(self._weights))
        weakref.finalize(self, cache.library.primcache_weights_destroy, self._weights)

    def _version_of_weight(self) -> tuple[int, int]:
        return self.weight.data_ptr(), self.weight._version

    def _run(self, name: str, src: torch.Tensor, dst: torch.Tensor) -> None:
        if torch.is_grad_enabled() and (src.requires_grad or self.weight.requires_grad):
            raise RuntimeError("primcache's ops have no gradient; use torch.no_grad()")
        if self._seen != self._version_of_weight():
            view = View(self.weight)
            self._cache.call("weights_update", self._weights, view, None, None)
            self._view, self._seen = view, self._version_of_weight()
        attributes = _Attributes.from_buffer_copy(self._attributes)
        bias = None if self.bias is None else View(self.bias)
        attributes.bias = bias and bias._as_parameter_
        weights = _Operand(None, self._weights)
        self._cache.call(
            name, self._cache.handle, View(src), weights, View(dst), byref(attributes)
        )


class Linear(_Op):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = x.new_empty((*x.shape[:-1], self.weight.shape[0]))
        rows = x.shape[:-1].numel()
        self._run(
            "inner_product", x.reshape(rows, x.shape[-1]), y.view(rows, y.shape[-1])
        )
        return y


class Conv2d(_Op):
    """Its output is channels-last, which the next convolution takes as it is."""

    def __init__(self, original: nn.Conv2d, cache: Cache) -> None:
        super().__init__(original, cache)
        self._window = original.stride, original.dilation, original.padding
        for name, values in zip(("strides", "dilations", "pad_begin"), self._window):
            setattr(self._attributes, name, _Sizes((c_int64 * 2)(*values), 2))
        self._attributes.groups = original.groups

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dim() == 3:
            return self.forward(x[None])[0]
        sizes = [
            (size + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1
            for size, kernel, stride, dilation, pad in zip(
                x.shape[2:], self.weight.shape[2:], *self._window
            )
        ]
        shape = (x.shape[0], self.weight.shape[0], *sizes)
        y = torch.empty(shape, dtype=x.dtype, memory_format=torch.channels_last)
        self._run("convolution", x, y)
        return y


def swap(module: nn.Module, cache: Cache) -> nn.Module:
    """Replaces the layers in place. Subclasses, and padding that is not zeros, stay."""
    if type(module) is nn.Linear:
        return Linear(module, cache)
    if type(module) is nn.Conv2d and module.padding_mode == "zeros":
        return module if isinstance(module.padding, str) else Conv2d(module, cache)
    for name, child in module.named_children():
        setattr(module, name, swap(child, cache))
    return module
