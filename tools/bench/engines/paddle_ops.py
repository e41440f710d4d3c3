"""The example's Paddle operators, and Paddle's own."""

import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from models import BUILD, TOOLS, Engine

sys.path.append(str(TOOLS / "examples/paddle_ops"))


def paddle_predictor(
    layer: Any, shape: list[int], threads: int
) -> Callable[[Any], Any]:
    """Paddle runs its oneDNN kernels in a predictor, and not in dynamic mode."""
    import paddle

    with tempfile.TemporaryDirectory() as scratch:
        spec = [paddle.static.InputSpec(shape, "float32")]
        layer.eval()
        static = paddle.jit.to_static(layer, spec, full_graph=True)
        paddle.jit.save(static, f"{scratch}/op")
        config = paddle.inference.Config(
            f"{scratch}/op.json", f"{scratch}/op.pdiparams"
        )
        config.disable_glog_info()
        config.enable_onednn()
        config.set_cpu_math_library_num_threads(threads)
        predictor = paddle.inference.create_predictor(config)
    src = predictor.get_input_handle(predictor.get_input_names()[0])
    dst = predictor.get_output_handle(predictor.get_output_names()[0])

    def run(x: Any) -> Any:
        src.copy_from_cpu(x)
        predictor.run()
        return dst.copy_to_cpu()

    return run


def engine(op: str, kind: str, threads: int) -> Engine:
    """Both sides take and give NumPy arrays."""
    import paddle
    import primcache_paddle

    paddle.base.core.set_num_threads(threads)
    ours = primcache_paddle.Operators(
        str(BUILD / "frameworks/ops/libprimcache_paddle_ops.so")
    )

    def values(*shape: int) -> Any:
        return np.random.default_rng(0).uniform(-0.1, 0.1, shape).astype("float32")

    conv, linear = (
        paddle.nn.Conv2D(64, 64, 3, padding=1, bias_attr=False),
        paddle.nn.Linear(768, 768),
    )
    for parameter in (conv.weight, linear.weight, linear.bias):
        parameter.set_value(values(*parameter.shape))

    def run_ours(x: Any) -> Any:
        if op == "conv2d":
            return ours.conv2d(paddle.to_tensor(x), conv.weight, 1, 1, "relu").numpy()
        return ours.linear(paddle.to_tensor(x), linear.weight, linear.bias).numpy()

    run: Callable[[Any], Any] = run_ours
    if kind == "Paddle" and op == "conv2d":
        run = paddle_predictor(
            paddle.nn.Sequential(conv, paddle.nn.ReLU()), [1, 64, 16, -1], threads
        )
    elif kind == "Paddle":
        run = paddle_predictor(linear, [-1, 768], threads)
    paddle.set_grad_enabled(False)

    def prepare(size: list[int]) -> Callable[[], Any]:
        x = values(1, 64, 16, size[0]) if op == "conv2d" else values(size[0], 768)
        return lambda: run(x)

    return prepare
