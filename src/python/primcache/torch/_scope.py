"""Modules inside which primcache sees the calls of PyTorch's functions.

Attention is a function, so it can be taken in no other way. And images can stay
channels-last between convolutions, because the one call that they would break is mended.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree

from . import _kernels, _layers
from ._adopt import Forward, State, roles_of
from ._layers import is_channels_last, this_thread


def _attention(
    state: State,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p > 0:
        return state.decline("its dropout is on")
    if not query.dim() == key.dim() == value.dim() == 4 or query.is_nested:
        return state.decline("its tensors do not have 4 dims")
    if query.shape[1] != key.shape[1] and not enable_gqa:
        return state.decline("its heads are broadcast")
    if is_causal and (query.shape[2] != key.shape[2] or attn_mask is not None):
        return state.decline("it is causal, with a mask or with more keys than queries")
    boolean = attn_mask is not None and attn_mask.dtype is torch.bool
    floats = query, key, value, None if boolean else attn_mask
    return _kernels.attention.attempt(
        state, floats, query, key, value, attn_mask, bool(is_causal), scale
    )


_ATTENTION = nn.functional.scaled_dot_product_attention
_VIEWS = (Tensor.view, Tensor.view_as)


class _Watch(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: Any = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is _ATTENTION:
            if (result := _attention(self.state, *args, **kwargs)) is not None:
                return result
        elif (
            this_thread.channels_last
            and function in _VIEWS
            and not args[0].is_contiguous()
        ):
            try:
                return function(*args, **kwargs)
            except RuntimeError:
                # In place, so that a write through the view still reaches the tensor.
                args[0].set_(args[0].contiguous())
        return function(*args, **kwargs)


def _convolutions(module: nn.Module) -> int:
    return sum(_layers.convolution in roles_of(each) for each in module.modules())


def is_attention(module: nn.Module) -> bool:
    """Only the innermost of nested ones, since watching has a cost for each call."""

    def named_so(each: nn.Module) -> bool:
        return re.search("Attention|Attn", type(each).__name__) is not None

    return not isinstance(module, nn.MultiheadAttention) and [
        each for each in module.modules() if named_so(each)
    ] == [module]


def _has_forward(module: nn.Module) -> bool:
    return type(module).forward is not nn.Module.forward


def scopes(model: nn.Module) -> set[nn.Module]:
    """Attention modules, and those that pass images from one convolution to another."""
    counts = {module: _convolutions(module) for module in model.modules()}
    return {
        module
        for module, count in counts.items()
        if _has_forward(module)
        and (
            is_attention(module)
            or count > 1
            and not any(
                counts[child] == count and _has_forward(child)
                for child in module.children()
            )
        )
    }


def _is_image(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.dim() > 2
        and value.stride(1) == 1
        and not value.is_contiguous()
    )


def scoped(original: Forward) -> Forward:
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        state = self._primcache
        if (
            state is None
            or is_compiling()
            or torch.is_grad_enabled()
            or torch._C._is_tracing()
        ):
            return original(self, *args, **kwargs)
        if state.has_images is None:
            state.has_images = _convolutions(self) > 1
        if this_thread.channels_last and state.has_images:
            return original(self, *args, **kwargs)
        outer = this_thread.channels_last
        this_thread.channels_last = outer or state.has_images
        try:
            with _Watch(state):
                result = original(self, *args, **kwargs)
        finally:
            this_thread.channels_last = outer
        if not state.has_images or any(
            isinstance(x, Tensor) and is_channels_last(x) for x in args
        ):
            return result
        # The caller may count on the layout that PyTorch would have given.
        if any(map(_is_image, _pytree.tree_leaves(result))):
            return _pytree.tree_map_only(_is_image, Tensor.contiguous, result)
        return result

    return forward
