"""Races seeded forms of one layer against ONNX Runtime or PyTorch, and prints the slowest.

Both sides have one thread, take turns, and count their best run.
"""

import argparse
import copy
import random
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import primcache.onnx
from onnx import helper, numpy_helper

CHANNELS = [1, 2, 3, 4, 8, 16, 24, 32, 64, 96, 128, 256]
# So that no layer is trivial, and none takes long.
LEAST_PRODUCTS, MOST_PRODUCTS = 2e6, 3e8


def draw(pick: random.Random) -> tuple[str, list[int], list[int], dict[str, Any]]:
    """An op, the dims of its input and its weights, and its attributes."""
    while True:
        op = pick.choice(["Conv", "Conv", "Conv", "ConvTranspose", "MatMul"])
        if op == "MatMul":
            rows, inputs, outputs = (round(2 ** pick.uniform(0, 11)) for _ in range(3))
            dims, weights, attributes = [rows, inputs], [inputs, outputs], {}
            products = rows * inputs * outputs
        else:
            groups = pick.choice([1, 1, pick.choice(CHANNELS)])
            inputs, outputs = pick.choices(
                CHANNELS if groups == 1 else CHANNELS[:6], k=2
            )
            rank = pick.choice([1, 2, 2])
            taps = pick.choice([1, 2, 3, 3, 4, 5, 7])
            stride = min(pick.choice([1, 1, 2]), taps)
            sizes = [round(2 ** pick.uniform(3, 8)) ** (3 - rank) for _ in range(rank)]
            dims = [1, groups * inputs, *sizes]
            ends = (
                [groups * outputs, inputs]
                if op == "Conv"
                else [groups * inputs, outputs]
            )
            weights = ends + [taps] * rank
            attributes = {
                "group": groups,
                "strides": [stride] * rank,
                "pads": [(taps - 1) // 2] * 2 * rank,
            }
            products = int(np.prod(weights) * np.prod(sizes))
        if LEAST_PRODUCTS < products < MOST_PRODUCTS and np.prod(dims) < 4e6:
            return op, dims, weights, attributes


def speed(*calls: Callable[[], object]) -> float:
    best = [np.inf, np.inf]
    for side in [0, 1] * 8:
        start = time.thread_time()
        calls[side]()
        best[side] = min(best[side], time.thread_time() - start)
    return float(best[0] / best[1])


def in_pytorch(
    op: str, dims: list[int], weights: list[int], attributes: dict[str, Any]
) -> float | None:
    """None if primcache leaves the layer. Images of an even width are channels-last."""
    import primcache.torch
    import torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    x = torch.randn(dims)
    if op == "MatMul":
        layer = torch.nn.Linear(*weights)
    else:
        groups, rank = attributes["group"], len(dims) - 2
        outputs = weights[0] if op == "Conv" else groups * weights[1]
        window = weights[2:], attributes["strides"], attributes["pads"][:rank]
        layer = getattr(torch.nn, f"{op}{rank}d")(
            dims[1], outputs, *window, groups=groups
        )
        if rank == 2 and dims[3] % 2 == 0:
            layer, x = (
                each.to(memory_format=torch.channels_last) for each in (layer, x)
            )
    ours = primcache.torch.optimize(copy.deepcopy(layer.eval()))
    ratio = speed(lambda: layer(x), lambda: ours(x))
    return ratio if primcache.torch.explain(ours)[0].calls else None


def in_onnx_runtime(
    op: str, dims: list[int], weights: list[int], attributes: dict[str, Any]
) -> float | None:
    """None if primcache leaves the layer."""
    values = np.random.default_rng(0)
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in {"x": dims, "y": None}.items()
    )
    constant = numpy_helper.from_array(values.normal(size=weights).astype("f"), "w")
    node = helper.make_node(op, ["x", "w"], ["y"], **attributes)
    model = helper.make_model(
        helper.make_graph([node], "layer", [x], [y], [constant]),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=10,
    ).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = (
        onnxruntime.InferenceSession(model, options),
        primcache.onnx.session(model, options),
    )
    if not primcache.onnx.explain(sessions[1])[0].taken:
        return None
    feed = {"x": values.normal(size=dims).astype("f")}
    return speed(*(partial(session.run, None, feed) for session in sessions))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--torch", action="store_true")
    given = parser.parse_args()
    seeds, race = given.seeds, in_pytorch if given.torch else in_onnx_runtime
    warnings.filterwarnings("ignore", "primcache takes nothing")
    forms = [draw(random.Random(seed)) for seed in range(seeds)]
    taken = sorted((ratio, str(form)) for form in forms if (ratio := race(*form)))
    for ratio, form in taken[:25]:
        print(f"{ratio:.2f} {form}")
    slow = sum(ratio < 0.8 for ratio, _ in taken)
    print(
        f"{len(taken)} of {seeds} taken, {slow} under 0.8, and the median is {taken[len(taken) // 2][0]:.2f}"
    )


if __name__ == "__main__":
    main()
