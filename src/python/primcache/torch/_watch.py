"""Registered weights that last exactly as long as their parameter is unchanged.

PyTorch's version counter misses many writes. But once a storage is marked copy-on-write,
it loses the mark when anything asks for a pointer to write through. With no copy alive,
the mark costs nothing. What we register is kept on the storage, and is freed with it.
"""

import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import _native

UNSEEN = "writes to its weights could not be seen: NumPy, a file, a process or another tensor shares them"

# Gives the view of a parameter that an op takes.
View = Callable[[Tensor, Any], Tensor]

_is_marked = torch._C._is_cow_tensor
# Marking and unmarking are not thread-safe.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire,
    after_in_parent=_lock.release,
    after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
)


class Entry:
    weights: _native.Weights | None = None


class _Watch:
    def __init__(self, address: int) -> None:
        self.address = address
        self.entries: weakref.WeakKeyDictionary[object, dict[Hashable, Entry]] = (
            weakref.WeakKeyDictionary()
        )


def _is_alone(tensor: Tensor, storage: torch.UntypedStorage) -> bool:
    """Another holder may be an array that already has a pointer."""
    holders: int = torch._C._storage_Use_Count(storage._cdata)
    return holders == 2 and (tensor.requires_grad or tensor._use_count() == 1)


def entry_of(
    owner: object, tensor: Tensor, view: View, option: Hashable
) -> Entry | None:
    """`view(tensor, option)` as registered weights, or None if writes would go unseen."""
    storage = tensor.untyped_storage()
    key = (
        view,
        option,
        tensor.storage_offset(),
        tensor.shape,
        tensor.stride(),
        tensor.dtype,
    )
    watch: _Watch | None = vars(storage).get("_primcache")
    if (
        watch is not None
        and _is_marked(tensor)
        and (entries := watch.entries.get(owner))
    ):
        entry = entries.get(key)
        if entry is not None and entry.weights is not None:
            return entry
    with _lock:
        if (
            watch is None
            or not _is_marked(tensor)
            or watch is not vars(storage).get("_primcache")
        ):
            watch = None
            if vars(storage).pop(
                "_primcache", None
            ) is None and "_primcache_unseen" in vars(storage):
                return None
            if not _is_alone(tensor, storage):
                return None
        # This takes the mark off.
        weights = _native.Weights(view(tensor.detach(), option), "never")
        if watch is None or watch.address != storage.data_ptr():
            watch = _Watch(storage.data_ptr())
        try:
            tensor.detach()._lazy_clone()
        except RuntimeError:
            vars(storage)["_primcache_unseen"] = True
            return None
        vars(storage)["_primcache"] = watch
        entry = watch.entries.setdefault(owner, {}).setdefault(key, Entry())
        entry.weights = weights
        return entry


def unmark(tensor: Tensor) -> None:
    """For a kernel of PyTorch's that would do it, perhaps on two threads at once."""
    if _is_marked(tensor):
        with _lock:
            tensor.data_ptr()


def forget(owner: object, parameters: Iterable[Tensor]) -> None:
    for parameter in parameters:
        if type(parameter) is not nn.Parameter or parameter.layout is not torch.strided:
            continue
        if watch := vars(parameter.untyped_storage()).get("_primcache"):
            watch.entries.pop(owner, None)
            if not watch.entries:
                unmark(parameter)


def _is_in_a_checkpoint(address: int) -> bool:
    """Whether it is in a private mapping of a safetensors file, or of one of torch.save()'s."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, rights, *_, path = line.split(maxsplit=5)
        first, end = (int(each, 16) for each in span.split(b"-"))
        if first <= address < end and rights.endswith(b"p") and os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(9)
            return start.startswith(b"PK") or start.endswith(b"{")
    return False


def own(parameter: Tensor) -> None:
    """Copies a parameter out of a mapped checkpoint, where it cannot be marked."""
    storage = parameter.untyped_storage()
    if (
        storage.resizable()
        or _is_marked(parameter)
        or not _is_alone(parameter, storage)
    ):
        return
    first = storage.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
    if _is_in_a_checkpoint(first):
        with torch.inference_mode(parameter.is_inference()):
            parameter.data = parameter.data.clone()
        # MADV_PAGEOUT: the mapping may live on, but these pages need not be resident.
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(first), ctypes.c_size_t(storage.nbytes()), 21
        )
