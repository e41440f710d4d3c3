"""The ops in torch.ops.primcache, and the choice between them and PyTorch's own."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from .. import Error, InvalidArgumentError, _native, quantize_weights
from .._call import prepared
from ._adopt import State, context_numbered
from ._packed import made_from

_library = torch.library.Library("primcache", "DEF")
_PLAIN = (Tensor, torch.nn.Parameter, FakeTensor)
_SPELLED = {"add": ("binary_add", ()), "relu6": ("eltwise_clip", (0.0, 6.0))}


class Kernel:
    """An op as a function, and as registered with PyTorch's dispatcher."""

    def __init__(
        self, schema: str, allocate: Callable[..., Any], run: Callable[..., Any]
    ) -> None:
        name = _library.define(schema)
        _library.impl(name, run, "CPU")
        torch.library.register_fake(f"primcache::{name}", allocate, lib=_library)
        self.direct = run
        self.registered = getattr(torch.ops.primcache, name).default

    def attempt(self, state: State, floats: Sequence[Any], *arguments: Any) -> Any:
        """None if PyTorch must run the call. `floats` are the arguments that must be f32."""
        reason = obstacle(floats)
        if is_compiling():
            return (
                None if reason else self.registered(*arguments, state.settings.number)
            )
        if not reason:
            # The dispatcher costs more than a small op, so it is for when someone looks on.
            watched = (
                torch._C._len_torch_dispatch_stack()
                or torch.autograd._profiler_enabled()
            )
            run = self.registered if watched else self.direct
            try:
                with torch._C.DisableTorchFunction():
                    result = run(*arguments, state.settings.number)
            except Error as error:
                reason = str(error)
            else:
                state.calls += 1
                return result
        state.decline(reason)
        return None


def obstacle(floats: Sequence[Any]) -> str:
    """Why primcache cannot run an op on these tensors now, if it cannot."""
    gradients = torch.is_grad_enabled()
    for tensor in floats:
        if tensor is None:
            continue
        if type(tensor) not in _PLAIN:
            return f"an argument is a {type(tensor).__name__}"
        if tensor.dtype is not torch.float32:
            return f"a tensor is {tensor.dtype}, not float32"
        if not tensor.is_cpu:
            return f"a tensor is on {tensor.device}"
        if tensor.is_nested or tensor.layout is not torch.strided:
            return "a tensor is nested or sparse"
        if gradients and tensor.requires_grad:
            return "gradients are needed; use torch.inference_mode()"
    if torch.is_autocast_enabled("cpu"):
        return "autocast is on"
    if forward_ad._current_level >= 0:
        return "forward-mode gradients are needed"
    return "torch.jit is tracing" if torch._C._is_tracing() else ""


def _steps(post_ops: str) -> tuple[tuple[str, tuple[float, ...]], ...]:
    return tuple(
        _SPELLED.get(name, (f"eltwise_{name}", ())) for name in post_ops.split()
    )


def _prepare_thread() -> None:
    # PyTorch applies set_num_threads() to a new thread only once that asks.
    torch.get_num_threads()


def _matrix(how: tuple[bool, bool], weight: Tensor) -> tuple[Any, Tensor | None]:
    transposed, int8 = how
    matrix = weight if transposed else weight.t()
    if not int8:
        return _native.Weights(matrix, "never"), None
    values, scales = quantize_weights(matrix.t(), 0)
    return _native.Weights(values.t(), "until_packed"), scales


@functools.cache
def _product(post_ops: str, int8: bool) -> _native.Op:
    args = "src", "weights", "bias", "weights_scale", "post_op_src", "dst"
    algorithm = "dynamic_int8" if int8 else "none"
    return _native.Op("matmul", args, _steps(post_ops), function=(algorithm, ()))


def _linear_result(
    x: Tensor, weight: Tensor, bias: Any, transposed: bool, *_: Any
) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[transposed]))


def _linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    transposed: bool,
    int8: bool,
    addend: Tensor | None,
    post_ops: str,
    context: int,
) -> Tensor:
    _prepare_thread()
    weights, scales = made_from(_matrix, (transposed, int8), weight)
    rows, dst = x.contiguous(), _linear_result(x, weight, bias, transposed)
    result = dst
    if x.dim() == 1:
        rows, dst = rows[None], dst[None]
    op = _product(post_ops, int8)
    op.run(context_numbered(context), rows, weights, bias, scales, addend, dst)
    return result


linear = Kernel(
    "linear(Tensor x, Tensor weight, Tensor? bias, bool transposed, bool int8, "
    "Tensor? addend, str post_ops, int context) -> Tensor",
    _linear_result,
    _linear,
)


_TORCH = _native.Torch(
    (Tensor, torch.nn.Parameter),
    (
        torch.is_grad_enabled,
        torch._C._is_any_autocast_enabled,
        torch._C._is_torch_function_mode_enabled,
        torch._C._is_tracing,
        torch._C._len_torch_dispatch_stack,
        torch.autograd._profiler_enabled,
    ),
    torch.get_num_threads,
    Tensor.new_empty,
)


def _shortcut(how: tuple[bool, bool, str, int], weight: Tensor) -> _native.Shortcut:
    transposed, int8, post_ops, context = how
    packed = made_from(_matrix, (transposed, int8), weight)
    return _native.Shortcut(
        _TORCH, context_numbered(context), _product(post_ops, int8), weight, *packed
    )


def shortcut(
    state: State, weight: Tensor, transposed: bool, post_ops: str
) -> Callable[[], Any]:
    """A weak reference to what repeats a call of `linear` that had no addend."""
    how = transposed, state.settings.int8, post_ops, state.settings.number
    return weakref.ref(made_from(_shortcut, how, weight))


def _filters(epsilon: float, weight: Tensor, *rest: Any) -> tuple[Any, Tensor | None]:
    """With a batch norm's tensors, it gives a new bias too."""
    if not rest:
        return _native.Weights(weight, "never"), None
    bias, mean, variance, scale, shift = rest
    if mean.shape != weight.shape[:1]:
        raise InvalidArgumentError("the batch norm has another number of channels")
    factor = (variance + epsilon).rsqrt() * (1 if scale is None else scale)
    bias = ((0 if bias is None else bias) - mean) * factor + (
        0 if shift is None else shift
    )
    folded = weight * factor.view(-1, *[1] * (weight.dim() - 1))
    return _native.Weights(folded, "until_packed"), bias


def _channels_last(x: Tensor) -> Tensor:
    return x if x.stride(1) == 1 else x.movedim(1, -1).contiguous().movedim(-1, 1)


def _convolution_result(
    x: Tensor,
    weight: Tensor,
    bias: Any,
    strides: Sequence[int],
    dilations: Sequence[int],
    pad_begin: Sequence[int],
    pad_end: Sequence[int],
    *_: Any,
) -> Tensor:
    batch, _, *image = x.shape
    channels, _, *kernel = weight.shape
    spatial = [
        torch.sym_max(
            (size + before + after - dilation * (taps - 1) - 1) // stride + 1, 0
        )
        for size, taps, stride, dilation, before, after in zip(
            image, kernel, strides, dilations, pad_begin, pad_end
        )
    ]
    return x.new_empty((batch, *spatial, channels)).movedim(-1, 1)


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    dilations: Sequence[int],
    pad_begin: Sequence[int],
    pad_end: Sequence[int],
    groups: int,
    norm: Sequence[Tensor | None],
    epsilon: float,
    addend: Tensor | None,
    post_ops: str,
    context: int,
) -> Tensor:
    _prepare_thread()
    if norm:
        weights, bias = made_from(_filters, epsilon, weight, bias, *norm)
    else:
        weights, _ = made_from(_filters, 0.0, weight)
    dst = _convolution_result(x, weight, bias, strides, dilations, pad_begin, pad_end)
    if dst.numel() == 0:
        raise InvalidArgumentError("the result is empty")
    if addend is not None and addend.dim() > 2:
        addend = _channels_last(addend)
    op = prepared(
        "convolution",
        ("src", "weights", "bias", "post_op_src", "dst"),
        _steps(post_ops),
        strides=tuple(strides),
        dilations=tuple(dilations),
        pad_begin=tuple(pad_begin),
        pad_end=tuple(pad_end),
        groups=groups,
    )
    op.run(context_numbered(context), _channels_last(x), weights, bias, addend, dst)
    return dst


# Its result is channels-last. `norm` is a batch norm's mean, variance, scale and shift.
convolution = Kernel(
    "convolution(Tensor x, Tensor weight, Tensor? bias, int[] strides, int[] dilations, "
    "int[] pad_begin, int[] pad_end, int groups, Tensor?[] norm, float epsilon, "
    "Tensor? addend, str post_ops, int context) -> Tensor",
    _convolution_result,
    _convolution,
)


def _attention_result(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> Tensor:
    batch, heads, length, _ = query.shape
    # As in PyTorch, heads that were cut from a row are put back side by side.
    if query.stride(1) < query.stride(2):
        return query.new_empty((batch, length, heads, value.shape[3])).transpose(1, 2)
    return query.new_empty((batch, heads, length, value.shape[3]))


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    context: int,
) -> Tensor:
    _prepare_thread()
    dst = _attention_result(query, key, value)
    op = prepared(
        "attention",
        ("src", "key", "value", "mask", "dst"),
        function=("causal" if causal else "none", ()),
        scales=() if scale is None else (scale,),
    )
    op.run(context_numbered(context), query, key, value, mask, dst)
    return dst


attention = Kernel(
    "attention(Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, "
    "float? scale, int context) -> Tensor",
    _attention_result,
    _attention,
)


def _gates(directions: int, *parameters: Tensor) -> tuple[Any, Any, Tensor | None]:
    """Each direction has two matrices, and then two biases or none."""
    each = len(parameters) // directions
    inputs, states, *biases = (
        torch.stack(parameters[first::each]).unflatten(1, (4, -1))[None]
        for first in range(each)
    )
    return (
        _native.Weights(inputs.movedim(-1, 2).contiguous(), "until_packed"),
        _native.Weights(states.movedim(-1, 2).contiguous(), "until_packed"),
        biases[0] + biases[1] if biases else None,
    )


def _lstm_result(x: Tensor, state: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    width = state.shape[0] * state.shape[2]
    ends = x.new_empty(state.shape), x.new_empty(state.shape)
    return x.new_empty((x.shape[0], x.shape[1], width)), *ends


def _lstm(
    x: Tensor, state: Tensor, cell: Tensor, parameters: Sequence[Tensor], context: int
) -> tuple[Tensor, Tensor, Tensor]:
    _prepare_thread()
    results = dst, last_state, last_cell = _lstm_result(x, state)
    op = prepared(
        "rnn",
        ("src", "weights", "weights_state", "bias", "dst")
        + ("src_state", "src_cell", "dst_state", "dst_cell"),
        function=("vanilla_lstm", ()),
        direction="bidirectional_concat"
        if len(state) == 2
        else "unidirectional_left2right",
    )
    states = [each.contiguous()[None] for each in (state, cell, last_state, last_cell)]
    gates = made_from(_gates, len(state), *parameters)
    op.run(context_numbered(context), x.contiguous(), *gates, dst, *states)
    return results


# One layer, in one direction or both.
lstm = Kernel(
    "lstm(Tensor x, Tensor state, Tensor cell, Tensor[] parameters, int context) "
    "-> (Tensor, Tensor, Tensor)",
    _lstm_result,
    _lstm,
)
