"""Which layers are taken, and how each calls its kernel."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _kernels
from ._adopt import Forward, Role, State

_COMPUTED = (
    "its parameters are computed for each call, as by pruning or a parametrization"
)


class _Thread(threading.local):
    # Whether a scope will mend what a channels-last tensor would break.
    channels_last = False


this_thread = _Thread()


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _decline(state: State, reason: str) -> None:
    if not is_compiling():
        state.decline(reason)


def run_linear(
    module: nn.Module, x: Tensor, addend: Tensor | None = None, post_ops: str = ""
) -> Any:
    state = module._primcache
    try:
        weight, bias = module._parameters["weight"], module._parameters["bias"]
    except KeyError:
        return _decline(state, _COMPUTED)
    eager = not is_compiling() and addend is None and forward_ad._current_level < 0
    known = state.shortcuts.get(post_ops) if eager else None
    if (
        known
        and (shortcut := known())
        and (y := shortcut.run(x, weight, bias)) is not None
    ):
        state.calls += 1
        return y
    # transformers' Conv1D is a linear layer with its weights the other way round.
    transposed = not isinstance(module, nn.Linear)
    floats = x, weight, bias, addend
    y = _kernels.linear.attempt(
        state,
        floats,
        x,
        weight,
        bias,
        transposed,
        state.settings.int8,
        addend,
        post_ops,
    )
    if (
        eager
        and y is not None
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_torch_function_mode_enabled()
    ):
        state.shortcuts[post_ops] = _kernels.shortcut(
            state, weight, transposed, post_ops
        )
    return y


def run_convolution(
    module: nn.Module,
    x: Tensor,
    addend: Tensor | None = None,
    post_ops: str = "",
    norm: nn.Module | None = None,
) -> Any:
    state = module._primcache
    try:
        weight, bias = module._parameters["weight"], module._parameters["bias"]
    except KeyError:
        return _decline(state, _COMPUTED)
    if module.padding_mode != "zeros":
        return _decline(state, f"its padding_mode is {module.padding_mode}")
    if not isinstance(x, Tensor) or x.dim() != weight.dim():
        return _decline(state, "the input is not a batch")
    begin = end = module.padding
    if isinstance(begin, str):
        end, begin = (
            module._reversed_padding_repeated_twice[::-1][at::2] for at in (0, 1)
        )
    folded = (
        []
        if norm is None
        else [norm.running_mean, norm.running_var, norm.weight, norm.bias]
    )
    window = module.stride, module.dilation, begin, end, module.groups
    if not all(
        isinstance(sizes, (tuple, list)) and len(sizes) == x.dim() - 2
        for sizes in window[:4]
    ):
        return _decline(
            state, "its stride, dilation or padding is not one number for each dim"
        )
    epsilon = 0.0 if norm is None else norm.eps
    floats = x, weight, bias, addend, *folded
    y = _kernels.convolution.attempt(
        state, floats, x, weight, bias, *window, folded, epsilon, addend, post_ops
    )
    if y is None or (not is_compiling() and this_thread.channels_last):
        return y
    return y if is_channels_last(x) or is_channels_last(weight) else y.contiguous()


def is_channels_last(x: Tensor) -> bool:
    return bool(x.dim() > 3 and x.stride(1) == 1 and not x.is_contiguous())


def run_lstm(module: nn.Module, x: Tensor, hx: Any = None) -> Any:
    state = module._primcache
    if not isinstance(x, Tensor) or x.dim() != 3 or x.numel() == 0:
        return _decline(state, "the input is packed, empty or not a batch")
    if module.training and module.dropout > 0:
        return _decline(state, "its dropout is on")
    parameters = [module._parameters.get(name) for name in module._flat_weights_names]
    if any(parameter is None for parameter in parameters):
        return _decline(state, _COMPUTED)
    x = x.transpose(0, 1) if module.batch_first else x
    layers, directions = module.num_layers, 1 + module.bidirectional
    shape = layers * directions, x.shape[1], module.hidden_size
    first_state, first_cell = [x.new_zeros(shape)] * 2 if hx is None else hx
    if first_state.shape != shape or first_cell.shape != shape:
        return _decline(state, "the hidden state has the wrong shape")
    ends, each = [], len(parameters) // layers
    for layer in range(layers):
        own = parameters[layer * each : (layer + 1) * each]
        rows = slice(layer * directions, (layer + 1) * directions)
        begin = first_state[rows], first_cell[rows]
        results = _kernels.lstm.attempt(state, (x, *begin, *own), x, *begin, own)
        if results is None:
            return None
        x = results[0]
        ends.append(results[1:])
    last = tuple(torch.cat(of_layers) for of_layers in zip(*ends))
    return x.transpose(0, 1) if module.batch_first else x, last


def _trying(run: Callable[..., Any], original: Forward) -> Forward:
    """`run` takes the same arguments as `original`, and gives None to leave a call to it."""
    signature = inspect.signature(original)
    most = len(signature.parameters) - 1

    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            args = signature.bind(self, *args, **kwargs).args[1:]
        if self._primcache is not None and 0 < len(args) <= most:
            result = run(self, *args)
            if result is not None:
                return result
        return original(self, *args)

    return forward


def linear(original: Forward) -> Forward:
    return _trying(run_linear, original)


def convolution(original: Forward) -> Forward:
    return _trying(run_convolution, original)


def lstm(original: Forward) -> Forward:
    return _trying(run_lstm, original)


_ROLES: dict[str, Role] = {
    full_name(nn.Linear): linear,
    "timm.layers.linear.Linear": linear,
    "transformers.pytorch_utils.Conv1D": linear,
    full_name(nn.Conv1d): convolution,
    full_name(nn.Conv2d): convolution,
    full_name(nn.Conv3d): convolution,
    full_name(nn.LSTM): lstm,
}


def judge(module: nn.Module) -> Role | str:
    """The module's role, or why it has none."""
    kind = type(module)
    known = next((base for base in kind.__mro__ if full_name(base) in _ROLES), None)
    if known is None:
        return "primcache does not replace this kind of layer"
    if "forward" in vars(module) or any(
        getattr(kind, name, None) is not getattr(known, name, None)
        for name in ("forward", "_conv_forward")
    ):
        return "it has a forward() of its own"
    if nn.utils.parametrize.is_parametrized(module):
        return _COMPUTED
    if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
        return "it is lazy; run it once first"
    if getattr(module, "proj_size", 0):
        return "it has a projection"
    return _ROLES[full_name(known)]


def roles_of(module: nn.Module) -> tuple[Role, ...]:
    role = judge(module)
    return () if isinstance(role, str) else (role,)
