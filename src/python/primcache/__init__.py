"""oneDNN's ops on NumPy and other DLPack arrays, from a cache with a budget.

For PyTorch models, see primcache.torch.
"""

# First, because it decides which OpenMP the extension module gets.
from . import _openmp  # noqa: F401

try:
    from . import _native  # noqa: F401
except ImportError as error:
    if "version `" not in str(error):
        raise
    raise ImportError(
        "this wheel of primcache was built on a system with a newer glibc or libstdc++ "
        f"than the one in use. Build it here, with g++ 12 or newer. ({error})"
    ) from None

from ._context import Context, Manifest, Weights, default_context, session
from ._errors import Error, InvalidArgumentError, NotFoundError
from ._native import version as __version__
from ._ops import (
    attention,
    batch_normalization,
    binary,
    concat,
    convolution,
    deconvolution,
    eltwise,
    group_normalization,
    inner_product,
    layer_normalization,
    lrn,
    matmul,
    pooling,
    prelu,
    quantize_weights,
    reduction,
    reorder,
    resampling,
    rnn,
    shuffle,
    softmax,
    weighted_sum,
)
from ._profiler import Profiler

__all__ = [
    "Context",
    "Error",
    "InvalidArgumentError",
    "Manifest",
    "NotFoundError",
    "Profiler",
    "Weights",
    "__version__",
    "attention",
    "batch_normalization",
    "binary",
    "concat",
    "convolution",
    "deconvolution",
    "default_context",
    "eltwise",
    "group_normalization",
    "inner_product",
    "layer_normalization",
    "lrn",
    "matmul",
    "pooling",
    "prelu",
    "quantize_weights",
    "reduction",
    "reorder",
    "resampling",
    "rnn",
    "session",
    "shuffle",
    "softmax",
    "weighted_sum",
]
