"""What is made from parameters, kept until they change.

It is kept on the first parameter's storage, and so is freed with that. Eager calls and
compiled graphs find the same copy, and neither pickle nor deepcopy sees it.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn

from .. import _native

Made = TypeVar("Made")


def made_from(
    make: Callable[..., Made], option: Hashable, first: Tensor, *others: Tensor | None
) -> Made:
    """`make(option, first, *others)`, which must not keep the storage of `first` alive."""
    where, what = _native.stamp(first, *others)
    entries = first.untyped_storage().__dict__.setdefault("_primcache", {})
    entry = entries.get((where, make, option))
    if entry is None or entry[0] != what:
        detached = [
            each if each is None else each.detach() for each in (first, *others)
        ]
        entry = entries[where, make, option] = what, make(option, *detached)
    made: Made = entry[1]
    return made


def align(module: nn.Module) -> None:
    """Moves tensors off odd addresses, where a mapped safetensors file can leave them."""
    for tensor in *module.parameters(recurse=False), *module.buffers(recurse=False):
        if (
            type(tensor) in (Tensor, nn.Parameter)
            and tensor.layout is torch.strided
            and tensor.data_ptr() % tensor.element_size() != 0
        ):
            with torch.inference_mode(tensor.is_inference()):
                tensor.data = tensor.data.clone()


def forget(parameters: Iterable[Tensor]) -> None:
    for parameter in parameters:
        if type(parameter.data) is Tensor and not parameter.is_sparse:
            vars(parameter.untyped_storage()).pop("_primcache", None)
