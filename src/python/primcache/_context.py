"""Contexts, and what they cache by: sessions, registered weights and manifests."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from . import _native
from ._arrays import Array, refuse_lazy
from ._errors import InvalidArgumentError

Size = int | str
Path = str | os.PathLike[str]
Math = Literal["default", "strict", "bf16", "f16", "tf32", "any"]


def _text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


class Context(_native.Context):
    """One cache, with its limits and counters. Threads may share it.

    A size is a number of bytes, or text such as "64MiB". What is left out comes from
    the PRIMCACHE_ variables, or else has its default.
    """

    def __init__(
        self,
        *,
        budget: Size | None = None,
        weight_budget: Size | None = None,
        capacity: int | None = None,
        shapes: Literal["exact", "shared", "adaptive"] | None = None,
        manifest: Path | None = None,
        packed_file: Path | None = None,
        math: Math | None = None,
        metrics_file: Path | None = None,
        stats_file: Path | None = None,
    ) -> None:
        if capacity is not None and capacity < 0:
            raise InvalidArgumentError(f"capacity is {capacity}, and must be 0 or more")
        super().__init__(
            None if budget is None else str(budget),
            None if weight_budget is None else str(weight_budget),
            capacity,
            shapes,
            _text(manifest),
            _text(packed_file),
            math,
            _text(metrics_file),
            _text(stats_file),
        )
        self._check()

    def stats(self) -> dict[str, Any]:
        """A snapshot, with the fields that docs/formats.md lists."""
        snapshot: dict[str, Any] = json.loads(self._snapshot())
        return snapshot

    def set_budget(self, budget: Size) -> None:
        self._set_budget(str(budget))

    def warm_up(
        self, manifest: Manifest, weights: Iterable[Weights] = ()
    ) -> dict[str, int]:
        """Compiles the manifest's ops, and packs `weights` for them.

        Counts the ops that were `compiled`, `already_cached`, `failed` or had `no_room`.
        """
        return self._warm_up(manifest._ops, list(weights))


@functools.cache
def default_context() -> Context:
    """The context of an op that is given none."""
    return Context()


@contextmanager
def session(
    id: int = -1, *, input_shape: str = "", shape_capacity: int = 1
) -> Iterator[None]:
    """Runs this thread's ops in a session, which Context.drop_session() frees.

    With no ID it is the clearing session, which keeps the entries of the latest
    `shape_capacity` values of `input_shape`.
    """
    outer = _native.swap_session(id, input_shape, max(shape_capacity, 1))
    try:
        yield
    finally:
        _native.swap_session(*outer)


def _own_view(values: Array) -> Array:
    refuse_lazy(values)
    # A PyTorch tensor can be pointed at other memory while we hold it.
    return values.detach() if hasattr(values, "detach") else values


class Weights(_native.Weights):
    """An op's weights, to be packed once. It keeps `values`, and does not copy them.

    With `hand_over`, it lets go of the values once they are packed.
    """

    def __init__(self, values: Array, *, hand_over: bool = False) -> None:
        super().__init__(_own_view(values), "until_packed" if hand_over else "always")

    def update(self, values: Array) -> None:
        """Takes new values of the same shape. Also call it after a change in place."""
        self._update(_own_view(values))


class Manifest:
    """A list of ops to compile before they are needed."""

    def __init__(self) -> None:
        self._ops = _native.Manifest()

    @classmethod
    def of(cls, context: Context) -> Manifest:
        """The ops that `context` has cached."""
        manifest = cls()
        manifest._ops = _native.Manifest.of(context)
        return manifest

    @classmethod
    def load(cls, path: Path) -> Manifest:
        manifest = cls()
        manifest._ops = _native.Manifest.load(os.fspath(path))
        return manifest

    def save(self, path: Path) -> None:
        self._ops.save(os.fspath(path))

    def merge(self, other: Manifest) -> None:
        self._ops.merge(other._ops)

    def add_range(self, pattern: str, first: int, last: int, step: int = 1) -> None:
        """Adds a signature for each size up to and with `last`, in place of each `*`."""
        self._ops.add_range(pattern, first, last, step)

    def __len__(self) -> int:
        return self._ops.size()

    def __str__(self) -> str:
        return self._ops.text()
