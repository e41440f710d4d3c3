"""Fuses a layer with the batch norm and the activation that follow it in an nn.Sequential.

Nothing can see the tensors between them, so long as each is exactly PyTorch's own module
and has no hook.
"""

from collections.abc import Callable
from itertools import pairwise
from types import BuiltinFunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn import functional
from torch.nn.modules import module as modules

from .. import Error
from ._forward import Forward, name_of
from ._kernels import After, obstacle
from ._layers import Convolution, Layer, Linear

_NORMS = {nn.BatchNorm1d: 3, nn.BatchNorm2d: 4, nn.BatchNorm3d: 5}
# The function that each calls, and its post-op with that one's numbers.
_ACTIVATIONS: dict[type, tuple[str, Callable[[Any], tuple[Any, ...]]]] = {
    nn.ReLU: ("relu", lambda _: ("relu",)),
    nn.ReLU6: ("hardtanh", lambda it: ("clip", it.min_val, it.max_val)),
    nn.Hardtanh: ("hardtanh", lambda it: ("clip", it.min_val, it.max_val)),
    nn.GELU: (
        "gelu",
        lambda it: (
            {"none": "gelu_erf"}.get(it.approximate, f"gelu_{it.approximate}"),
        ),
    ),
    nn.SiLU: ("silu", lambda _: ("swish", 1)),
    nn.Hardswish: ("hardswish", lambda _: ("hardswish", 1 / 6, 0.5)),
    nn.Hardsigmoid: ("hardsigmoid", lambda _: ("hardsigmoid", 1 / 6, 0.5)),
    nn.LeakyReLU: (
        "leaky_relu",
        lambda it: ("relu", it.negative_slope) if it.negative_slope else ("",),
    ),
    nn.Sigmoid: ("sigmoid", lambda _: ("logistic",)),
    nn.Tanh: ("tanh", lambda _: ("tanh",)),
}


def _is_pytorchs(function: Any, name: str = "") -> bool:
    own = type(function) is BuiltinFunctionType or name_of(function).startswith(
        "torch.nn."
    )
    return own and function.__name__.endswith(name)


def _is_unwatched(module: Any) -> bool:
    """Whether calling it does no more than call its forward()."""
    own, kind = vars(module), type(module)
    return (
        not (
            modules._global_forward_hooks
            or modules._global_forward_pre_hooks
            or modules._global_backward_hooks
            or modules._global_backward_pre_hooks
            or own["_forward_hooks"]
            or own["_forward_pre_hooks"]
            or own["_backward_hooks"]
            or own["_backward_pre_hooks"]
            or module._compiled_call_impl
            or "_call_impl" in own
        )
        and _is_pytorchs(kind.__call__)
        and _is_pytorchs(kind._call_impl)
    )


def _is_plain(module: Any, function: str) -> bool:
    owner = next(base for base in type(module).__mro__ if "forward" in vars(base))
    return (
        _is_unwatched(module)
        and "forward" not in vars(module)
        and name_of(owner.forward) == f"{owner.__module__}.{owner.__qualname__}.forward"  # type: ignore[attr-defined]
        and all(
            _is_pytorchs(found, name)
            for name in (function, function + "_")
            for place in (functional, torch)
            if (found := vars(place).get(name))
        )
    )


def followers(layer: Any, rest: list[Any]) -> list[Any]:
    """Those at the start of `rest` that can be fused into `layer` now."""
    forward = vars(layer).get("forward") if layer is not None else None
    if not isinstance(forward, (Linear, Convolution)) or forward.__self__ is not layer:
        return []
    if not (
        _is_unwatched(layer)
        and type(layer) is forward.kind
        and forward.kind.forward is forward.genuine
    ):
        return []
    found = []
    if (
        rest
        and isinstance(forward, Convolution)
        and _NORMS.get(type(norm := rest[0])) == forward.dims + 2
    ):
        if (
            norm.training
            or norm.running_mean is None
            or norm.running_var is None
            or not _is_plain(norm, "batch_norm")
        ):
            return []
        found.append(norm)
    for after in rest[len(found) :][:1]:
        if type(after) in _ACTIVATIONS and _is_plain(
            after, _ACTIVATIONS[type(after)][0]
        ):
            found.append(after)
    return found


def _post_ops(fused: list[Any], layer: Any, x: Any) -> After:
    steps: list[tuple[str, tuple[float, ...]]] = []
    operands: tuple[Tensor, ...] = ()
    for module in fused:
        if type(module) in _ACTIVATIONS:
            name, *numbers = _ACTIVATIONS[type(module)][1](module)
            if not all(type(number) in (int, float) for number in numbers):
                raise Error
            steps.append((f"eltwise_{name}", tuple(numbers)))
            continue
        mean, variance, scale, shift = parts = (
            module.running_mean,
            module.running_var,
            module.weight,
            module.bias,
        )
        if (
            obstacle(x, *parts)
            or not module.eps > 0
            or not all(
                each is None
                or (each.shape == (layer.out_channels,) and each.dtype is x.dtype)
                for each in parts
            )
        ):
            raise Error
        factor = (variance.float() + module.eps).rsqrt_()
        factor = factor if scale is None else factor.mul_(scale)
        added = (
            mean * -factor
            if shift is None
            else torch.addcmul(shift, mean, factor, value=-1)
        )
        shape = -1, *[1] * (_NORMS[type(module)] - 2)
        steps += ("binary_mul", ()), ("binary_add", ())
        operands = factor.view(shape), added.view(shape)
    return tuple(steps), operands


class Sequence(Forward):
    @classmethod
    def knows(cls, kind: Any) -> bool:
        return name_of(kind.forward) == "torch.nn.modules.container.Sequential.forward"

    @classmethod
    def suits(cls, module: Any) -> bool:
        if not cls.knows(type(module)) or "forward" in vars(module):
            return False
        children = list(module._modules.values())
        return any(
            isinstance(getattr(first, "forward", None), Layer)
            and (type(second) in _NORMS or type(second) in _ACTIVATIONS)
            for first, second in pairwise(children)
        )

    def run(self, module: Any, x: Any, *rest: Any) -> Any:
        if (
            is_compiling()
            or rest
            or type(module).__iter__ is not nn.Sequential.__iter__
        ):
            return NotImplemented
        children = list(module)
        while children:
            child = children.pop(0)
            if fused := followers(child, children):
                try:
                    x = child.forward.attempt(
                        child, x, after=_post_ops(fused, child, x)
                    )
                    del children[: len(fused)]
                    continue
                except Error:
                    pass
            x = child(x)
        return x
