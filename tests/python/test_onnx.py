"""primcache.onnx, against ONNX Runtime's own provider."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

onnxruntime = pytest.importorskip("onnxruntime")

import graphs
import primcache
from graphs import Graph, assert_close
from primcache.onnx import compare, explain, session


def network(seed=0):
    graph = Graph(["n", 64, "h", "w"], seed=seed)
    y = graph.add("Conv", "x", graph.weights(64, 64, 1, 1), graph.weights(64))
    rise = graph.add("Add", graph.add("Erf", graph.add("Div", y, 2**0.5)), 1.0)
    y = graph.add("Mul", graph.add("Mul", y, rise), 0.5)
    y = graph.add(
        "Add", graph.add("Conv", y, graph.weights(64, 64, 3, 3), pads=[1] * 4), "x"
    )
    return graph.model(graph.add("Relu", graph.add("Atan", y)))


def image(height=5, width=7):
    return {
        "x": np.random.default_rng(0)
        .normal(size=(1, 64, height, width))
        .astype(np.float32)
    }


def test_explain_says_what_is_left_and_why():
    assert str(explain(session(network()))) == (
        "primcache takes 8 of 10 nodes, in 1 group.\n"
        "Atan in ONNX Runtime: 1, as primcache has no such op\n"
        "Relu in ONNX Runtime: 1, as its group has no convolution or linear layer that would gain"
    )
    with pytest.raises(primcache.InvalidArgumentError, match="not a session"):
        explain(graphs.plain(network()))
    graph = Graph([2])
    with pytest.warns(UserWarning, match="takes nothing"):
        session(graph.model(graph.add("Relu", "x")))


@pytest.mark.parametrize(
    ("op", "weights", "groups"),
    [("ConvTranspose", (64, 1, 3, 3), 1), ("Conv", (64, 4, 1, 1), 16)],
)
def test_a_layer_that_is_slower_alone_is_taken_only_beside_another(op, weights, groups):
    for beside in False, True:
        graph = Graph(["n", 64, "h", "w"])
        x = graph.add("Conv", "x", graph.weights(64, 64, 1, 1)) if beside else "x"
        model = graph.model(graph.add(op, x, graph.weights(*weights), group=groups))
        with nullcontext() if beside else pytest.warns(match="would gain"):
            ours = session(model)
        assert {node.taken for node in explain(ours)} == {beside}
        assert_close(ours.run(None, image()), graphs.plain(model).run(None, image()))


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
        ({"int8": "perhaps"}, "int8"),
        ({"exclude": ["v0_0", "absent"]}, "absent"),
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


def ones(*shape):
    return np.ones(shape, np.float32)


def passed_on(graph, channels=1):
    """The input, through a layer that makes its group worth taking."""
    return graph.add("Conv", "x", np.eye(channels).reshape(channels, channels, 1, 1))


def linear(weights):
    graph = Graph(None)
    return graph.model(graph.add("MatMul", "x", weights))


def test_added_initializers_replace_the_models_own():
    graph = Graph([1, 32, 3, 3])
    names = graph.weights(32, 32, 1, 1), graph.weights(32), graph.weights(3, 3)
    y = graph.add("Mul", graph.add("Conv", "x", *names[:2]), graph.weights(3))
    model = graph.model(graph.add("MatMul", y, names[2]))
    scale = graphs.numpy_helper.to_array(graph.constants[3])
    x = graph.random.normal(size=(1, 32, 3, 3)).astype(np.float32)
    for seed in range(2):
        random, options = np.random.default_rng(seed), graphs.options(rewrites=False)
        w, b, m = (
            random.random(shape, np.float32) for shape in ((32, 32, 1, 1), 32, (3, 3))
        )
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in (w, b, m)]
        for name, value in zip(names, values):
            options.add_initializer(name, value)
        ours = session(model, options)
        wanted = (
            (np.einsum("oi,nihw->nohw", w[..., 0, 0], x) + b[:, None, None]) * scale @ m
        )
        assert_close(ours.run(None, {"x": x}), [wanted])
        assert [node.op for node in explain(ours) if node.taken] == ["Conv", "Mul"]


def test_session_options_are_unchanged_and_can_be_used_again():
    options = graphs.options()
    options.add_free_dimension_override_by_name("h", 5)
    narrow, wide = session(network(), options, int8=True), session(network(), options)
    assert wide.get_inputs()[0].shape == ["n", 64, 5, "w"]
    assert not options.has_providers()
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("session.intra_op.allow_spinning")
    theirs = onnxruntime.InferenceSession(network(), options, ["CPUExecutionProvider"])
    wanted = theirs.run(None, image())
    assert_close(wide.run(None, image()), wanted)
    assert np.abs(narrow.run(None, image())[0] - wanted[0]).max() > 1e-3


def test_a_window_larger_than_its_image_counts_the_overhang():
    graph = Graph(None)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "count_include_pad": 1}
    model = graph.model(graph.add("AveragePool", passed_on(graph), **window))
    feed = {"x": ones(1, 1, 4, 1)}
    assert_close(
        graphs.ours(model).run(None, feed), graphs.plain(model).run(None, feed)
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_stated_shape_is_only_a_hint(mode):
    graph = Graph(["n", 2, "h", "w"])
    y = passed_on(graph, 2)
    graph.notes.append(graphs.described(y, [1, 2, 8, 8]))
    model = graph.model(graph.add("Resize", y, "", "", [1, 2, 16, 16], mode=mode))
    ours, theirs = graphs.ours(model), graphs.plain(model)
    for size, fallbacks in (8, 0), (4, 0), (5, 1), (8, 1):
        feed = {"x": graph.random.random((1, 2, size, size), np.float32)}
        assert_close(ours.run(None, feed), theirs.run(None, feed))
        assert len(explain(ours).fallbacks) == fallbacks


def test_operands_that_must_not_broadcast_are_errors():
    graph = Graph(None)
    norm = graph.add("BatchNormalization", "x", *[ones(3)] * 4)
    ours = graphs.ours(graph.model(graph.add("Conv", norm, ones(2, 3, 1, 1))))
    with pytest.raises(Exception, match="3 channels"):
        ours.run(None, {"x": ones(1, 1, 2, 2)})
    graph = Graph(None)
    ours = graphs.ours(graph.model(graph.add("Gemm", "x", ones(4, 3), ones(5, 3))))
    with pytest.raises(Exception, match="larger than its result"):
        ours.run(None, {"x": ones(1, 4)})
    assert_close(ours.run(None, {"x": ones(5, 4)}), [5 * ones(5, 3)])


def test_an_empty_input_adds_nothing_to_a_concat():
    graph = Graph(None)
    model = graph.model(graph.add("Concat", passed_on(graph), ones(0, 3, 2, 2), axis=1))
    x = graph.random.random((2, 1, 2, 2), np.float32)
    assert_close(graphs.ours(model, rewrites=False).run(None, {"x": x}), [x])


def test_buffers_may_lie_at_any_address():
    random = np.random.default_rng(0)
    w, x = (
        random.random((8, 8), np.float32),
        graphs.unaligned(random.random((3, 8), np.float32)),
    )
    ours, y = session(linear(w)), graphs.unaligned(ones(3, 8))
    binding = ours.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("v0_0", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    ours.run_with_iobinding(binding)
    assert_close([y], [x @ w])
    assert not explain(ours).fallbacks


def test_nine_dims_may_show_only_in_a_run():
    w = np.random.default_rng(0).random((3, 40), np.float32)
    ours = session(linear(w))
    for shape in (2, 3), (1, 2, 1, 2, 1, 2, 1, 2, 3), (4, 3):
        x = np.random.default_rng(1).random(shape, np.float32)
        assert_close(ours.run(None, {"x": x}), [x @ w])
    assert "more than 8 dims" in str(explain(ours))


def test_an_attribute_that_cannot_be_read_costs_only_its_node():
    graph = Graph(None, 18)
    empty = graph.add("Optional", type=graphs.helper.make_tensor_type_proto(1, None))
    flag = graph.add("Cast", graph.add("OptionalHasElement", empty), to=1)
    ours = graphs.ours(
        graph.model(graph.add("Add", passed_on(graph), flag)), rewrites=False
    )
    assert [node.op for node in explain(ours) if node.taken] == ["Conv", "Cast", "Add"]
    assert_close(ours.run(None, {"x": ones(1, 1, 2, 2)}), [ones(1, 1, 2, 2)])


def test_it_needs_no_temporary_folder_and_no_other_provider(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    graph, options = Graph([2]), graphs.options()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    ours = session(graph.model(graph.add("Neg", "x")), options)
    assert explain(ours)[0].taken
    assert_close(ours.run(None, {"x": ones(2)}), [-ones(2)])


@pytest.mark.parametrize(
    "settings",
    [
        {"int8": "0"},
        {"int8": "false"},
        {"math": "f32"},
        {"int8": True, "math": "bf16", "exclude": "c*"},
    ],
)
def test_these_options_narrow_nothing(settings):
    got = session(network(), **settings).run(None, image())
    assert_close(got, session(network()).run(None, image()), 0)


def test_explain_says_when_bf16_is_f32():
    program = """if True:
        from test_onnx import *
        for math in "bf16", "f32":
            print("no bf16" in str(explain(session(network(), math=math))))
    """
    printed = subprocess.check_output(
        [sys.executable, "-Bc", program],
        cwd=Path(__file__).parent,
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
    )
    assert printed.split() == [b"True", b"False"]


@pytest.mark.parametrize("by_variable", [False, True])
def test_strict_math_keeps_tiny_weights_and_biases(by_variable, monkeypatch):
    graph = Graph([1, 2])
    model = graph.model(graph.add("Gemm", "x", np.diag([1, 1e-33]), [1, 2e-33]))
    if by_variable:
        monkeypatch.setenv("PRIMCACHE_MATH", "strict")
    # A budget of its own gives it a context of its own, which reads the variable.
    ours = session(model, math=None if by_variable else "strict", budget="39MiB")
    np.testing.assert_allclose(
        ours.run(None, {"x": ones(1, 2)})[0], [[2, 3e-33]], rtol=1e-6
    )


def test_compare_shows_what_int8_changes_and_exclude_mends_it():
    # As in a model of speech, a layer decides how long the output is.
    graph = Graph([8, 64])
    weights = graph.weights(64, 64)
    y = graph.add("MatMul", "x", weights)
    graph.nodes[0].name = "/lengths/MatMul"
    steps = graph.add("ReduceSum", graph.add("Abs", y), keepdims=0)
    audio = graph.add(
        "Range", 0.0, graph.add("Floor", graph.add("Mul", steps, 50.0)), 1.0
    )
    model = graph.model(audio, graph.add("MatMul", "x", graph.weights(64, 64)))
    feeds = [
        {"x": graph.random.normal(size=(8, 64)).astype(np.float32)} for _ in range(3)
    ]
    options = {"sess_options": graphs.options(threads=1), "int8": True}
    found = compare(model, *feeds, **options)
    assert found.shapes_differ
    assert (found.difference, found.output, found.is_random) == (np.inf, audio, False)
    assert "another shape" in str(found)
    for names, taken in ("/lengths/*", 1), ([y], 1), ([weights], 2):
        ours = session(model, exclude=names, **options)
        assert (
            sum(node.taken and node.op == "MatMul" for node in explain(ours)) == taken
        )
        pairs = [
            (ours.run(None, feed)[1], graphs.plain(model).run(None, feed)[1])
            for feed in feeds
        ]
        found = compare(model, *feeds, exclude=names, **options)
        assert not found.shapes_differ
        assert found.difference == pytest.approx(
            max(np.abs(a - b).max() for a, b in pairs), rel=0.01
        )


def test_compare_says_when_a_model_is_random():
    graph = Graph([4, 4])
    y = graph.add("MatMul", "x", graph.weights(4, 4))
    model = graph.model(graph.add("Add", y, graph.add("RandomNormalLike", y)))
    assert compare(model, {"x": ones(4, 4)}).is_random
    with pytest.raises(primcache.InvalidArgumentError, match="dicts of inputs"):
        compare(model)


@pytest.mark.parametrize(("factor", "passes"), [(1, 2), (2, 3)])
def test_a_speech_decoders_norm_and_snake_are_one_op(factor, passes):
    graph = Graph([1, 16, "length"], 18)
    add, rates = graph.add, np.linspace(0.5, 2, 16, dtype=np.float32)[None, :, None]
    y = add("Conv", "x", graph.weights(16, 16, 3))
    y = add("Sub", y, add("ReduceMean", y, [2]))
    y = add(
        "Div",
        y,
        add("Sqrt", add("Add", add("ReduceMean", add("Mul", y, y), [2]), 1e-5)),
    )
    wave = add("Pow", add("Sin", add("Mul", rates, y)), 2.0)
    model = graph.model(add("Add", y, add("Mul", factor / rates, wave)))
    ours, feed = (
        session(model),
        {"x": graph.random.normal(size=(1, 16, 50)).astype("f")},
    )
    with primcache.Profiler() as profiler:
        assert_close(ours.run(None, feed), graphs.plain(model).run(None, feed))
    assert profiler.table().count(" dst=") == passes
