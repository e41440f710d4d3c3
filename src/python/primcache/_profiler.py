from __future__ import annotations

import os

from . import _native
from ._context import Path
from ._errors import Error


class Profiler:
    """Records every context's ops during a `with` block. One can run at a time."""

    def __init__(self, *, collecting: bool = True) -> None:
        self._collecting = collecting
        self._trace: _native.Trace | None = None

    def __enter__(self) -> Profiler:  # noqa: PYI034
        _native.start_profiler(self._collecting)
        return self

    def __exit__(self, *exception: object) -> None:
        self._trace = _native.stop_profiler()

    def toggle(self, collecting: bool) -> None:
        """Switches collection on or off, from any thread."""
        _native.toggle_profiler(collecting)

    def table(self, most_rows: int = 20) -> str:
        """The calls and the time of each op, the costliest first."""
        return self._ended().table(most_rows)

    def save(self, path: Path) -> None:
        """Writes a Chrome trace."""
        self._ended().save(os.fspath(path))

    def _ended(self) -> _native.Trace:
        if self._trace is None:
            raise Error("the profiler has no trace until its `with` block has ended")
        return self._trace
