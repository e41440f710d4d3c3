"""Loads the OpenMP that PyTorch will use, so that both share one team of threads."""

import ctypes
import importlib.util
import sys
from pathlib import Path


def _load() -> None:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return
    package = Path(torch.origin).parent
    # Its wheels keep one in the first two places, and conda in the third.
    for folder in (
        package / "lib",
        package.parent / "torch.libs",
        Path(sys.prefix, "lib"),
    ):
        for library in folder.glob("libgomp*.so.1*"):
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
            return


_load()
