"""PyTorch's ops on primcache. Each returns PyTorch's tensor, or raises an Error."""

import functools
import secrets
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad

from .. import Context, Error, InvalidArgumentError
from .._call import prepared
from ._hand_over import HandedOver
from ._watch import View, entry_of, why_unwatched

# Post-ops, and the operands of those that have one.
Steps = tuple[tuple[str, tuple[float, ...]], ...]
After = tuple[Steps, tuple[Tensor, ...]]
NOTHING: After = (), ()
# Finds the registered weights of what _hold() gave, if it can have any.
Find = Callable[[Tensor, View, Hashable], Any]

_PLAIN = Tensor, torch.nn.Parameter, HandedOver


class Settings:
    """What the layers of one model share. A copy has a new context, unless it was given."""

    # For compiled graphs, which can hold only numbers.
    numbered: "weakref.WeakValueDictionary[int, Settings]" = (
        weakref.WeakValueDictionary()
    )

    def __init__(
        self,
        budget: int | str | None,
        context: Context | None,
        math: str | None,
        int8: bool,
    ) -> None:
        if context is not None and (
            budget is not None or not isinstance(context, Context)
        ):
            raise InvalidArgumentError(
                "context must be a primcache.Context, which then has the budget"
            )
        if math not in (None, "strict", "bf16"):
            raise InvalidArgumentError(
                f'math is {math!r}, and must be "strict", "bf16" or None'
            )
        self.budget, self.given, self.math, self.int8 = budget, context, math, int8
        self.context = context or Context(budget=budget)
        self.number = secrets.randbits(62)
        self.numbered[self.number] = self
        self._model: weakref.ref[object] | None = None
        # Holds calls back while optimize() waits for them to let go of the parameters.
        self.marking: threading.Event | None = None
        # Memory that another thread's op may have been reading when it gave up.
        self.kept: set[Tensor] = set()

    def serve(self, model: object, earlier: "Iterable[Settings]") -> None:
        """Takes the number of the model's last settings, so that its graphs stay valid."""
        self._model = weakref.ref(model)
        for each in earlier:
            if each._model is not None and each._model() is model:
                del self.numbered[self.number]
                self.number = each.number
                self.numbered[self.number] = self
                return

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.budget, None, self.math, self.int8)

    def __deepcopy__(self, memo: object) -> "Settings":
        return Settings(self.budget, self.given, self.math, self.int8)

    def find(self, weight: Tensor, view: View, option: Hashable) -> Any:
        if type(weight) is HandedOver:
            return weight.weights(view, option)
        entry = entry_of(self, weight, view, option)
        return entry and entry.weights


def obstacle(*tensors: Any) -> str:
    """Why PyTorch must run a call on these tensors now, if it must."""
    if _C._is_torch_function_mode_enabled() or _C._len_torch_dispatch_stack():
        return "a function mode or a dispatch mode is on"
    if (
        _C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _C._is_tracing()
    ):
        return "torch.func, forward-mode gradients or torch.jit.trace is at work"
    if _C._get_deterministic_algorithms():
        return "deterministic algorithms are asked for"
    for tensor in tensors:
        if tensor is not None and type(tensor) not in _PLAIN:
            return f"an argument is a {type(tensor).__name__}"
        if tensor is not None and (tensor.is_neg() or tensor._is_zerotensor()):
            return "a tensor is a lazy negation or lazy zeros"
    return unfit(*tensors)


def unfit(*tensors: Any) -> str:
    """The part of obstacle() that a compiler's stand-ins for tensors can answer."""
    gradients = torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is None:
            continue
        if tensor.dtype is not torch.float32 and tensor.dtype is not torch.bfloat16:
            return f"a tensor is {tensor.dtype}, not float32 or bfloat16"
        if not tensor.is_cpu:
            return f"a tensor is on {tensor.device}"
        if tensor.is_nested or tensor.layout is not torch.strided:
            return "a tensor is nested or sparse"
        if gradients and tensor.requires_grad:
            return "gradients are needed; use torch.inference_mode()"
    return ""


def _run(
    settings: Settings,
    kind: str,
    arrays: dict[str, Any],
    after: After,
    warm: bool,
    **attributes: Any,
) -> None:
    names = (*arrays, *["post_op_src"] * len(after[1]))
    op = prepared(kind, names, after[0], **attributes)
    _start(settings, op, warm, *arrays.values(), *after[1])


def _start(settings: Settings, op: Any, warm: bool, *arrays: Any) -> None:
    # PyTorch applies set_num_threads() to a new thread only once that asks.
    torch.get_num_threads()
    (op.warm if warm else op.run)(settings.context, *arrays)


def _precision(
    settings: Settings, x: Tensor, weight: Tensor, bias: Tensor | None
) -> tuple[torch.dtype, str]:
    """The type of PyTorch's result, and the math mode."""
    if x.numel() == 0 or weight.numel() == 0 or (bias is not None and bias.dim() != 1):
        raise Error("a tensor is empty, or the bias is not a list")
    if _C._is_any_autocast_enabled() and torch.is_autocast_enabled("cpu"):
        if torch.get_autocast_dtype("cpu") is not torch.bfloat16:
            raise Error("autocast is on, and not to bfloat16")
        return torch.bfloat16, "bf16"
    if weight.dtype is not x.dtype or (bias is not None and bias.dtype is not x.dtype):
        raise Error("its tensors differ in type")
    return x.dtype, settings.math or "default"


def _hold(parameter: Any) -> Any:
    """Keeps its memory for a call, though another thread may point it at other memory."""
    return (
        parameter
        if parameter is None or type(parameter) is HandedOver
        else parameter.data
    )


def _matrix(weight: Tensor, transposed: bool) -> Tensor:
    return weight if transposed else weight.t()


def linear(
    settings: Settings,
    find: Find,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    transposed: bool,
    after: After = NOTHING,
    warm: bool = False,
) -> Tensor:
    """With `transposed`, the weights are [inputs, outputs]."""
    weight, bias = _hold(weight), _hold(bias)
    dtype, math = _precision(settings, x, weight, bias)
    if weight.dim() != 2 or x.dim() == 0:
        raise Error("the weights are not a matrix, or the input is a scalar")
    if (weights := find(weight, _matrix, transposed)) is None:
        raise Error(why_unwatched(weight))
    y = torch.empty(*x.shape[:-1], weight.shape[transposed], dtype=dtype, device="cpu")
    src, dst = (x, y) if x.dim() > 1 else (x[None], y[None])
    function = "dynamic_int8" if settings.int8 else "none", ()
    _run(
        settings,
        "matmul",
        {"src": src, "weights": weights, "bias": bias, "dst": dst},
        after,
        warm,
        function=function,
        math=math,
    )
    return y


def _filters(weight: Tensor, transposed_groups: int) -> Tensor:
    return (
        weight.unflatten(0, (transposed_groups, -1)).transpose(1, 2)
        if transposed_groups
        else weight
    )


def _converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """As tensor.to(dtype), without reading or writing any values."""
    strided = torch.empty_strided(tensor.shape, tensor.stride(), device="meta")
    return torch.empty_like(strided, dtype=dtype, device="cpu")


@functools.lru_cache(maxsize=1024)
def _convolution_ops(
    window: tuple[tuple[int, ...], ...],
    transposed: bool,
    groups: int,
    int8: bool,
    math: str,
    steps: Steps,
    operands: int,
) -> tuple[Any, Any]:
    """The op that gives the result's shape, and the one that runs."""
    stride, padding, dilation, output_padding = window
    int8 = int8 and groups == 1 and not transposed and not any(padding)
    attributes = {
        "strides": stride,
        "dilations": dilation,
        "pad_begin": padding,
        "pad_end": tuple(pad - more for pad, more in zip(padding, output_padding)),
        "groups": groups,
        "function": ("dynamic_int8" if int8 else "none", ()),
        "math": math,
    }
    kind = "deconvolution" if transposed else "convolution"
    inputs = "src", "weights", "bias"
    names = *inputs, "dst", *["post_op_src"] * operands
    return prepared(kind, inputs, **attributes), prepared(
        kind, names, steps, **attributes
    )


def convolution(
    settings: Settings,
    find: Find,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    after: After = NOTHING,
    warm: bool = False,
) -> Tensor:
    """As torch.convolution()."""
    weight, bias = _hold(weight), _hold(bias)
    dtype, math = _precision(settings, x, weight, bias)
    if x.dim() != weight.dim():
        raise Error("the input is not a batch")
    # Under autocast, PyTorch picks its kernel for the tensors that it has converted.
    seen = [x, weight, bias]
    if dtype is torch.bfloat16:
        seen = [
            each if each is None or each.dtype is dtype else _converted(each, dtype)
            for each in seen
        ]
    try:
        # This also makes PyTorch's own checks.
        backend = _C._select_conv_backend(
            *seen,
            stride,
            padding,
            dilation,
            transposed,
            output_padding,
            groups,
        )
    except (RuntimeError, TypeError) as error:
        raise Error("PyTorch refuses these arguments") from error
    layout = _C._conv_determine_backend_memory_format(*seen[:2], backend)
    if x.dim() == 3 and not weight.is_contiguous():
        raise Error("its weights are not contiguous")
    if transposed and any(more >= step for more, step in zip(output_padding, stride)):
        raise Error("its output padding is not below its stride")
    weights = find(weight, _filters, transposed * groups)
    int8 = bool(settings.int8 and weights) and weight.shape[2:].numel() == 1
    window = tuple(stride), tuple(padding), tuple(dilation), tuple(output_padding)
    sizer, op = _convolution_ops(
        window, transposed, groups, int8, math, after[0], len(after[1])
    )
    arrays = x, weights or _filters(weight, transposed * groups), bias
    shape = sizer.shape(*arrays)
    y = torch.empty(shape, dtype=dtype, device="cpu", memory_format=layout)
    # The next layer, or PyTorch's joining of the groups, may pick the other layout.
    in_both = layout is not torch.contiguous_format and y.is_contiguous()
    if y.numel() == 0 or (in_both and (after[0] or groups > 1)):
        raise Error("the result is empty, or could have either layout's strides")
    _start(settings, op, warm, *arrays, y, *after[1])
    return y


def _gates(weight: Tensor, _: None) -> Tensor:
    return weight.unflatten(0, (4, -1)).movedim(-1, 0)[None, None]


def lstm(
    settings: Settings,
    find: Find,
    x: Tensor,
    parameters: Sequence[Tensor],
    backward: bool,
    states: Sequence[Tensor],
    y: Tensor,
    warm: bool = False,
) -> None:
    """One layer in one direction. `states` has the first state and cell, and then the last."""
    held = [_hold(each) for each in parameters[:2]]
    weights = [find(each, _gates, None) for each in held]
    if None in weights:
        raise Error(why_unwatched(held[weights.index(None)]))
    bias = (parameters[2] + parameters[3]).view(1, 1, 4, -1) if parameters[2:] else None
    arrays = {
        "src": x,
        "weights": weights[0],
        "weights_state": weights[1],
        "bias": bias,
        "dst": y,
    }
    arrays.update(
        zip(
            ("src_state", "src_cell", "dst_state", "dst_cell"),
            (each[None, None] for each in states),
        )
    )
    direction = "unidirectional_right2left" if backward else "unidirectional_left2right"
    _run(
        settings,
        "rnn",
        arrays,
        NOTHING,
        warm,
        function=("vanilla_lstm", ()),
        direction=direction,
        math="strict",
    )
