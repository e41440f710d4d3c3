import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from engines import BUILD
from paddle.nn import functional
from primcache_paddle import Operators

LIBRARY = str(BUILD / "frameworks/ops/libprimcache_paddle_ops.so")
OURS = Operators(LIBRARY)
ACTIVATIONS = {
    "": lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "swish": functional.swish,
}


@pytest.mark.parametrize("session", [0, -1, 7])
def test_the_operators_agree_with_paddles_from_several_threads(session):
    filters = paddle.randn([16, 5, 3, 3])
    weight, bias = paddle.randn([96, 40]), paddle.randn([40])
    cases = []
    for size in range(3, 27):
        name = list(ACTIVATIONS)[size % 4]
        stride, padding = 1 + size % 2, size % 3
        image, rows = paddle.randn([2, 5, 9, size]), paddle.randn([size, 96])
        expected = (
            ACTIVATIONS[name](functional.conv2d(image, filters, None, stride, padding)),
            functional.linear(rows, weight, bias),
        )
        cases.append(((image, filters, stride, padding, name), rows, expected))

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
