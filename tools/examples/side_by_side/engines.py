"""The engines that are compared. Each takes a size, and gives a call to time."""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[1]
BUILD = EXAMPLES.parents[1] / "build"
sys.path.append(str(EXAMPLES / "paddle_ops"))

Engine = Callable[[list[int]], Callable[[], Any]]


def model_folder(variable: str, name: str, *files: str) -> str:
    """The folder that the variable names, or else the hub's copy."""
    if variable in os.environ:
        return os.environ[variable]
    from huggingface_hub import hf_hub_download

    paths: list[str] = [hf_hub_download(name, file) for file in files]
    return paths[0].removesuffix(f"/{files[0]}")


def minilm_folder() -> str:
    files = (
        "config.json",
        "model.safetensors",
        "vocab.txt",
        "tokenizer.json",
        "tokenizer_config.json",
    )
    return model_folder("MINILM_DIR", "sentence-transformers/all-MiniLM-L6-v2", *files)


def minilm_onnx() -> str:
    return (
        model_folder("MINILM_ONNX_DIR", "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        + "/onnx/model.onnx"
    )


def tokens_of(length: int) -> Any:
    return np.random.default_rng(length).integers(1000, 30000, (1, length))


def pooled(states: Any) -> Any:
    mean = states[0].mean(0)
    return mean / np.linalg.norm(mean)


def minilm_primcache(threads: int, warm: bool = False) -> Engine:
    library = ctypes.CDLL(str(BUILD / "bin/libminilm_for_python.so"))
    library.MinilmOpen.restype = ctypes.c_void_p
    library.MinilmEncode.restype = ctypes.c_bool
    with tempfile.TemporaryDirectory() as scratch:
        manifest = f"{scratch}/manifest"
        if warm:
            # What an earlier run of the server left.
            requests = "".join("1 " * length + "\n" for length in (8, 256))
            command = [str(BUILD / "bin/primcache-minilm"), minilm_folder(), manifest]
            subprocess.run(
                command,
                input=requests.encode(),
                check=True,
                capture_output=True,
                env={**os.environ, "OMP_NUM_THREADS": "1"},
            )
        engine = ctypes.c_void_p(
            library.MinilmOpen(
                minilm_folder().encode(), manifest.encode() if warm else None
            )
        )
    if not engine:
        raise RuntimeError("the model did not load")

    def prepare(size: list[int]) -> Callable[[], Any]:
        tokens, embedding = tokens_of(size[0]), np.empty(384, np.float32)
        arguments = (
            tokens.ctypes,
            ctypes.c_size_t(size[0]),
            embedding.ctypes,
            ctypes.c_size_t(384),
        )
        return lambda: embedding if library.MinilmEncode(engine, *arguments) else None

    return prepare


def minilm_pytorch(threads: int) -> Engine:
    import torch
    from transformers import AutoModel

    torch.set_grad_enabled(False)
    model = AutoModel.from_pretrained(minilm_folder(), add_pooling_layer=False).eval()

    def prepare(size: list[int]) -> Callable[[], Any]:
        tokens = torch.from_numpy(tokens_of(size[0]))
        return lambda: pooled(model(tokens).last_hidden_state.numpy())

    return prepare


def from_onnx(run: Callable[[dict[str, Any]], Any]) -> Engine:
    def prepare(size: list[int]) -> Callable[[], Any]:
        tokens = tokens_of(size[0])
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        return lambda: pooled(run(inputs)[0])

    return prepare


def minilm_onnxruntime(threads: int) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        minilm_onnx(), options, providers=["CPUExecutionProvider"]
    )
    return from_onnx(lambda inputs: session.run(None, inputs))


def minilm_openvino(threads: int) -> Engine:
    # Otherwise importing OpenVINO reports its use to Intel.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["CI"] = "true"
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    return from_onnx(
        openvino.Core()
        .compile_model(minilm_onnx(), "CPU", settings)
        .create_infer_request()
        .infer
    )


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


def paddle_ops(threads: int, op: str, kind: str) -> Engine:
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
    if kind == "paddle" and op == "conv2d":
        run = paddle_predictor(
            paddle.nn.Sequential(conv, paddle.nn.ReLU()), [1, 64, 16, -1], threads
        )
    elif kind == "paddle":
        run = paddle_predictor(linear, [-1, 768], threads)
    paddle.set_grad_enabled(False)

    def prepare(size: list[int]) -> Callable[[], Any]:
        x = values(1, 64, 16, size[0]) if op == "conv2d" else values(size[0], 768)
        return lambda: run(x)

    return prepare


ENGINES: dict[str, Callable[[int], Engine]] = {
    "minilm/primcache": minilm_primcache,
    "minilm/primcache, warm start": lambda threads: minilm_primcache(
        threads, warm=True
    ),
    "minilm/PyTorch": minilm_pytorch,
    "minilm/ONNX Runtime": minilm_onnxruntime,
    "minilm/OpenVINO": minilm_openvino,
    "conv2d/primcache": lambda threads: paddle_ops(threads, "conv2d", "primcache"),
    "conv2d/Paddle": lambda threads: paddle_ops(threads, "conv2d", "paddle"),
    "linear/primcache": lambda threads: paddle_ops(threads, "linear", "primcache"),
    "linear/Paddle": lambda threads: paddle_ops(threads, "linear", "paddle"),
}
