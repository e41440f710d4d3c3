"""primcache.onnx, against ONNX Runtime's own provider."""

import gc
import json
import threading
from pathlib import Path

import numpy as np
import pytest

onnxruntime = pytest.importorskip("onnxruntime")
import graphs
import primcache
from graphs import Graph, assert_close
from primcache.onnx import explain, session


def network(seed=0):
    graph = Graph(["n", 64, "h", "w"], seed=seed)
    y = graph.add("Conv", "x", graph.weights(64, 64, 1, 1), graph.weights(64))
    rise = graph.add("Add", graph.add("Erf", graph.add("Div", y, 2**0.5)), 1.0)
    y = graph.add("Mul", graph.add("Mul", y, rise), 0.5)
    y = graph.add(
        "Add", graph.add("Conv", y, graph.weights(64, 64, 3, 3), pads=[1] * 4), "x"
    )
    return graph.model(graph.add("Relu", graph.add("Sin", y)))


def image(height=5, width=7):
    return {
        "x": np.random.default_rng(0)
        .normal(size=(1, 64, height, width))
        .astype(np.float32)
    }


def test_explain_says_what_is_left_and_why():
    assert str(explain(session(network()))) == (
        "primcache takes 8 of 10 nodes, in 1 group.\n"
        "Sin in ONNX Runtime: 1, as primcache has no such op\n"
        "Relu in ONNX Runtime: 1, as its group has no convolution or linear layer"
    )
    with pytest.raises(primcache.InvalidArgumentError, match="not a session"):
        explain(graphs.plain(network()))
    graph = Graph([2])
    with pytest.warns(UserWarning, match="takes nothing"):
        session(graph.model(graph.add("Relu", "x")))


def test_a_group_is_two_fused_ops_and_no_size_compiles():
    ours, theirs = session(network(), budget="40MiB"), graphs.plain(network())
    before = explain(ours).stats["total"]["compiles"]
    for height in range(1, 40, 3):
        assert_close(ours.run(None, image(height)), theirs.run(None, image(height)))
    assert explain(ours).stats["total"]["compiles"] == before
    with primcache.Profiler() as profiler:
        ours.run(None, image())
    assert len([line for line in profiler.table().splitlines() if "src=" in line]) == 2
    assert ours.run(None, {"x": image()["x"][:0]})[0].shape == (0, 64, 5, 7)


@pytest.mark.parametrize("settings", [{"int8": True}, {"math": "bf16"}])
def test_narrow_types_are_close(settings):
    got = session(network(), **settings).run(None, image())
    assert_close(got, graphs.plain(network()).run(None, image()), 0.06)


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"budget": "lots"}, "lots"),
        ({"math": "f8"}, "f8"),
        ({"colour": 1}, "colour"),
        ({"threads": -1}, "threads"),
    ],
)
def test_a_bad_option_is_named(settings, phrase):
    with pytest.raises(primcache.InvalidArgumentError, match=phrase):
        session(network(), **settings)


def test_a_bad_input_names_the_node_and_the_next_run_works():
    graph = Graph(["n", "c"])
    ours = graphs.ours(graph.model(graph.add("MatMul", "x", graph.weights(4, 3))))
    with pytest.raises(Exception, match="MatMul that makes v0_0: the inner sizes"):
        ours.run(None, {"x": np.ones((2, 5), np.float32)})
    assert ours.run(None, {"x": np.ones((2, 4), np.float32)})[0].shape == (2, 3)


def test_its_profiling_switches_ours_on(tmp_path):
    options = graphs.options(threads=1)
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "run")
    ours = session(network(), options)
    ours.run(None, image())
    assert Path(ours.end_profiling()).exists()
    (trace,) = tmp_path.glob("*.primcache.json")
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "exec"] == [
        "convolution"
    ] * 2


def test_files_work_as_elsewhere(tmp_path):
    files = {
        name: tmp_path / name for name in ("manifest", "packed_file", "metrics_file")
    }
    first = session(network(), **files)
    expected = first.run(None, image())
    del first
    gc.collect()
    assert "convolution" in files["manifest"].read_text()
    assert "primcache_" in files["metrics_file"].read_text()
    second = session(network(), **files)
    assert_close(second.run(None, image()), expected, 0)
    assert explain(second).stats["weights"]["mapped_bytes"] > 0


def test_threads_share_a_session_while_others_come_and_go():
    ours, theirs = session(network(), budget="41MiB"), graphs.plain(network())
    expected = [theirs.run(None, image(1 + i)) for i in range(8)]
    stop, errors = threading.Event(), []

    def serve(i):
        while not stop.wait(0.005):
            errors.append(
                np.abs(ours.run(None, image(1 + i))[0] - expected[i][0]).max()
            )

    threads = [threading.Thread(target=serve, args=(i,)) for i in range(8)]
    weights = explain(ours).stats["weights"]
    for thread in threads:
        thread.start()
    try:
        for seed in range(200):
            session(network(seed), budget="41MiB").run(None, image())
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert len(errors) >= 8
    assert max(errors) < 1e-4
    gc.collect()
    stats = explain(ours).stats
    assert (
        len(
            [
                each
                for each in stats["by_session"]
                if each["session"] > 0 and each["entries"]
            ]
        )
        == 1
    )
    for part in "bytes", "kept_bytes":
        assert stats["weights"][part] == weights[part]


def test_the_recognizer_agrees_at_any_width():
    rapidocr = pytest.importorskip("rapidocr")
    model = Path(rapidocr.__file__).parent / "models/PP-OCRv6_rec_small.onnx"
    ours, theirs = session(model), graphs.plain(model)
    assert sum(not node.taken for node in explain(ours)) <= 5
    for batch, width in (1, 48), (2, 131), (1, 320):
        inputs = {
            "x": np.random.default_rng(0)
            .uniform(-1, 1, (batch, 3, 48, width))
            .astype(np.float32)
        }
        assert_close(ours.run(None, inputs), theirs.run(None, inputs))


def test_one_buffer_may_be_bound_to_an_input_and_an_output():
    graph = Graph([3, 4])
    model = graph.model(
        graph.add("Add", graph.add("MatMul", "x", graph.weights(4, 4)), "x")
    )
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    expected = graphs.plain(model).run(None, {"x": x})
    ours, value = session(model), onnxruntime.OrtValue.ortvalue_from_numpy(x)
    binding = ours.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("v1_0", value)
    ours.run_with_iobinding(binding)
    assert_close([x], expected)


@pytest.mark.parametrize("shape", [(5,), (2, 1, 2, 3, 2, 5)])
def test_a_layer_norm_takes_any_number_of_dims(shape):
    graph = Graph(shape)
    model = graph.model(graph.add("LayerNormalization", "x", graph.weights(5)))
    inputs = {"x": graph.random.normal(size=shape).astype(np.float32)}
    assert_close(
        graphs.ours(model, small_groups=True).run(None, inputs),
        graphs.plain(model).run(None, inputs),
    )
