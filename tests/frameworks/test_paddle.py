import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from models import BUILD
from paddle.nn import functional
from primcache_paddle import Operators

LIBRARY = str(BUILD / "frameworks/ops/libprimcache_paddle_ops.so")
OURS = Operators(LIBRARY)
# The name, alpha and beta that Paddle's fusing passes give a kernel, and Paddle's own op.
ACTIVATIONS = {
    ("", 0.0, 0.0): lambda x: x,
    ("relu", 0.0, 0.0): functional.relu,
    ("gelu", 0.0, 0.0): functional.gelu,
    ("swish", 1.0, 0.0): functional.swish,
    ("abs", 0.0, 0.0): paddle.abs,
    ("clip", -1.5, 2.5): lambda x: paddle.clip(x, -1.5, 2.5),
    ("gelu_erf", 0.0, 0.0): functional.gelu,
    ("gelu_tanh", 0.0, 0.0): lambda x: functional.gelu(x, approximate=True),
    ("hard_sigmoid", 0.2, 0.4): lambda x: functional.hardsigmoid(x, 0.2, 0.4),
    ("hard_swish", 1 / 6, 0.5): functional.hardswish,
    ("leaky_relu", 0.1, 0.0): lambda x: functional.leaky_relu(x, 0.1),
    ("mish", 0.0, 0.0): functional.mish,
    ("relu6", 0.0, 6.0): functional.relu6,
    ("sigmoid", 0.0, 0.0): functional.sigmoid,
    ("sqrt", 0.0, 0.0): paddle.sqrt,
    ("tanh", 0.0, 0.0): paddle.tanh,
}


@pytest.mark.parametrize("fused", ACTIVATIONS, ids=str)
def test_a_fused_activation_is_paddles(fused):
    x = paddle.linspace(0 if fused[0] == "sqrt" else -9, 9, 400).reshape([1, 1, 20, 20])
    got = OURS.conv2d(x, paddle.ones([1, 1, 1, 1]), 1, 0, *fused)
    np.testing.assert_allclose(
        got.numpy(), ACTIVATIONS[fused](x).numpy(), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("session", [0, -1, 7])
def test_the_operators_agree_with_paddles_from_several_threads(session):
    filters = paddle.randn([16, 5, 3, 3])
    weight, bias = paddle.randn([96, 40]), paddle.randn([40])
    cases = []
    for size in range(3, 27):
        fused = list(ACTIVATIONS)[size % 4]
        stride, padding = 1 + size % 2, size % 3
        image, rows = paddle.randn([2, 5, 9, size]), paddle.randn([size, 96])
        expected = (
            ACTIVATIONS[fused](
                functional.conv2d(image, filters, None, stride, padding)
            ),
            functional.linear(rows, weight, bias),
        )
        cases.append(((image, filters, stride, padding, *fused), rows, expected))

    def serve(thread):
        for convolution, rows, expected in (cases[thread:] + cases[:thread]) * 2:
            OURS.set_session(session, str(rows.shape), 3)
            got = OURS.conv2d(*convolution), OURS.linear(rows, weight, bias)
            for ours, theirs in zip(got, expected, strict=True):
                np.testing.assert_allclose(
                    ours.numpy(), theirs.numpy(), rtol=1e-4, atol=1e-4
                )

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(serve, range(4)))
    assert OURS.hits(session) > 0


def test_a_mistake_is_an_exception():
    image, filters = paddle.randn([1, 3, 8, 8]), paddle.randn([4, 3, 3, 3])
    with pytest.raises(Exception, match="no fused activation"):
        OURS.conv2d(image, filters, activation="rectify")
    with pytest.raises(Exception, match="stride"):
        OURS.conv2d(image, filters, stride=0)
    with pytest.raises(Exception, match="float32"):
        OURS.conv2d(image.astype("float64"), filters)


def test_one_onednn_is_loaded_and_shares_its_openmp_with_us():
    program = f"import ctypes, paddle; ctypes.CDLL({LIBRARY!r}); print(open('/proc/self/maps').read())"
    ran = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "LD_DEBUG": "bindings", "LD_BIND_NOW": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    (onednn,) = set(re.findall(r"\S+/libdnnl\S*", ran.stdout))
    assert "/paddle/libs/" in onednn
    pattern = r"binding file \S+/(libdnnl|libprimcache)\S+ .* to \S+/(\S+) .*`omp_get_max_threads'"
    bound = dict(re.findall(pattern, ran.stderr))
    assert bound == {"libdnnl": "libiomp5.so", "libprimcache": "libiomp5.so"}


def test_a_build_for_another_onednn_says_so():
    program = (
        # Lazily, or the loader would refuse it first, for a symbol that 3.6 lacks.
        "import ctypes, os, paddle; dlopen = ctypes.CDLL(None).dlopen;"
        "dlopen.restype = ctypes.c_void_p;"
        f"path = {str(BUILD / 'src/libprimcache_c.so')!r};"
        "c = ctypes.CDLL(path, handle=dlopen(path.encode(), os.RTLD_LAZY));"
        "c.primcache_last_error.restype = ctypes.c_char_p;"
        "c.primcache_context_create(None, ctypes.byref(ctypes.c_void_p()));"
        "print(c.primcache_last_error())"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert "has loaded oneDNN 3.6" in ran.stdout, ran.stderr
