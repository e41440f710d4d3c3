"""Parameters whose values live only in primcache's packed copy."""

import collections
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree

from .. import Error, _native
from ._watch import View

_REFUSAL = "these weights were handed over to primcache, so they cannot be {}; call primcache.torch.undo() first"


class HandedOver(Tensor):  # type: ignore[misc]
    """Whatever reads it gets the values unpacked. Nothing may write to it."""

    # Either these two, or the values of a view.
    weights: Any = None
    view_of: tuple[View, Hashable]
    part: Tensor | None = None
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def like(tensor: Tensor, **attributes: Any) -> Any:
        made = Tensor._make_wrapper_subclass(
            HandedOver,
            tensor.shape,
            tensor.stride(),
            dtype=tensor.dtype,
            requires_grad=tensor.requires_grad,
        )
        vars(made).update(attributes)
        return made

    def unpacked(self) -> Tensor:
        if self.part is not None:
            return self.part
        values = torch.empty_strided(
            self.shape, self.stride(), dtype=self.dtype, device="cpu"
        )
        self.weights._read(self.view_of[0](values, self.view_of[1]))
        return values

    @classmethod
    def __torch_dispatch__(
        cls, op: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        given = dict(zip((each.name for each in op._schema.arguments), args)) | (
            kwargs or {}
        )
        for argument in op._schema.arguments:
            if argument.is_write and any(
                type(each) is cls
                for each in _pytree.tree_leaves(given.get(argument.name))
            ):
                raise Error(_REFUSAL.format("changed"))
        args, kwargs = _pytree.tree_map_only(cls, cls.unpacked, (args, kwargs or {}))
        result = op(*args, **kwargs)
        # A write through a view would be lost too.
        return (
            _pytree.tree_map_only(
                Tensor, lambda view: cls.like(view, part=view), result
            )
            if op.is_view
            else result
        )

    @property
    def data(self) -> Tensor:
        return self

    @data.setter
    def data(self, values: Tensor) -> None:
        if values is not self:
            raise Error(_REFUSAL.format("changed"))

    def restored(self) -> nn.Parameter:
        return nn.Parameter(self.unpacked(), self.requires_grad)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.restored().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> nn.Parameter:
        return self.restored()

    def __repr__(self) -> str:
        return f"HandedOver(shape={tuple(self.shape)}, dtype={self.dtype})"


def untied(model: nn.Module) -> set[int]:
    """The IDs of the parameters that only one module has."""
    counts = collections.Counter(
        id(each) for module in model.modules() for each in module._parameters.values()
    )
    return {number for number, count in counts.items() if count == 1}


def _refuse_gradients(_: Tensor) -> None:
    raise Error(_REFUSAL.format("trained"))


def _unpack(_: nn.Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
    if type(weight := state.get(prefix + "weight")) is HandedOver:
        state[prefix + "weight"] = weight.unpacked()


def give(module: nn.Module, alone: set[int], view: View, option: Hashable) -> None:
    weight = module._parameters["weight"]
    if (
        weight is None
        or id(weight) not in alone
        or torch._C._storage_Use_Count(weight.untyped_storage()._cdata) > 2
    ):
        return
    with torch.inference_mode(False):
        made = HandedOver.like(
            weight, **vars(weight) | {"_is_param": True, "view_of": (view, option)}
        )
    # A copy, since whoever has kept the parameter could still write to it.
    made.weights = _native.Weights(
        view(weight.detach().clone(), option), "until_packed"
    )
    if made.requires_grad:
        made.register_hook(_refuse_gradients)
    module._parameters["weight"] = made
    module._register_state_dict_hook(_unpack)


def take_back(module: nn.Module) -> None:
    for name, parameter in module._parameters.items():
        if type(parameter) is HandedOver:
            module._parameters[name] = parameter.restored()
    for key in [
        key for key, hook in module._state_dict_hooks.items() if hook is _unpack
    ]:
        del module._state_dict_hooks[key]
