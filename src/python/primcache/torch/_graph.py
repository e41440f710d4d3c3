"""The ops in torch.ops.primcache, which stand for our layers in compiled graphs.

Each is PyTorch's own op wherever primcache does not run it: on stand-ins for tensors,
when gradients are needed, and once its model is gone.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import Error
from . import _kernels

_library = torch.library.Library("primcache", "DEF")


def _define(
    schema: str, ours: Callable[..., Tensor], theirs: Callable[..., Tensor]
) -> Any:
    name = _library.define(schema)
    op = getattr(torch.ops.primcache, name).default

    def on_cpu(*arguments: Any) -> Tensor:
        settings = _kernels.Settings.numbered.get(arguments[-1])
        if settings and not _kernels.unfit(*arguments[:1]):
            with suppress(Error):
                return ours(settings, settings.find, *arguments[:-1])
        return theirs(*arguments[:-1])

    def with_gradients(*arguments: Any) -> Any:
        if (
            _kernels.unfit(*arguments[:3])
            or torch.autograd.forward_ad._current_level >= 0
        ):
            return theirs(*arguments[:-1])
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    _library.impl(name, on_cpu, "CPU")
    _library.impl(name, with_gradients, "Autograd")
    torch.library.register_fake(
        op, lambda *arguments: theirs(*arguments[:-1]), lib=_library
    )
    return op


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
    return functional.linear(x, weight.t() if transposed else weight, bias)


linear = _define(
    "linear(Tensor x, Tensor weight, Tensor? bias, bool transposed, int model) -> Tensor",
    _kernels.linear,
    _linear,
)
convolution = _define(
    "convolution(Tensor x, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
    "bool transposed, int[] output_padding, int groups, int model) -> Tensor",
    _kernels.convolution,
    torch.convolution,
)
