"""oneDNN's ops on NumPy and other DLPack arrays, from a cache with a budget.

For PyTorch models, see primcache.torch.
"""

# First, because it decides which OpenMP the extension module gets.
from . import _openmp  # noqa: F401

# isort: split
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
