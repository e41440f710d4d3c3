"""Loads the custom operators into Paddle, and calls them in dynamic mode."""

import ctypes

import paddle
from paddle.utils.cpp_extension import load_op_meta_info_and_register_op


class Operators:
    def __init__(self, library: str) -> None:
        load_op_meta_info_and_register_op(library)
        self._library = ctypes.CDLL(library)
        self._library.PrimcacheHits.restype = ctypes.c_uint64

    def set_session(self, session: int, shape: str = "", capacity: int = 1) -> None:
        """For the calling thread."""
        self._library.PrimcacheSetSession(
            ctypes.c_int64(session), shape.encode(), capacity
        )

    def hits(self, session: int) -> int:
        return int(self._library.PrimcacheHits(ctypes.c_int64(session)))

    def conv2d(
        self,
        x: paddle.Tensor,
        weight: paddle.Tensor,
        stride: int = 1,
        padding: int = 0,
        activation: str = "",
        alpha: float = 0.0,
        beta: float = 0.0,
    ) -> paddle.Tensor:
        attributes = weight.name, [stride] * 2, [padding] * 2, activation, alpha, beta
        return paddle._C_ops._run_custom_op("primcache_conv2d", x, weight, *attributes)[
            0
        ]

    def linear(
        self, x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor
    ) -> paddle.Tensor:
        return paddle._C_ops._run_custom_op(
            "primcache_linear", x, weight, bias, weight.name
        )[0]
