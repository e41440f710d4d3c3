"""primcache.torch on small models, against the same models in PyTorch."""

import copy
import gc
import io
import multiprocessing
import pickle
import subprocess
import sys
import threading
import weakref

import pytest

torch = pytest.importorskip("torch")
import primcache
from primcache.torch import context_of, explain, optimize, undo
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def close(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=2e-5)


def calls(model):
    return sum(layer.calls for layer in explain(model))


def notes(model):
    return {layer.name: layer.note for layer in explain(model)}


def both(model, **options):
    for norm in model.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            for tensor in (*norm.parameters(), norm.running_mean, norm.running_var):
                if tensor is not None:
                    tensor.uniform_(0.5, 1.5)
    return optimize(copy.deepcopy(model.eval()), **options), model


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(True)
        )
        self.conv = nn.Conv2d(16, 16, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(16)
        self.head = nn.Linear(16 * 16, 32)
        self.residual = True

    def forward(self, x):
        x = self.stem(x)
        y = self.norm(self.conv(x))
        if self.residual:
            y += x
        return functional.gelu(self.head(torch.relu(y).view(x.size(0), -1)))


def image():
    return torch.randn(2, 3, 6, 6)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(7, 5), (2, 3, 7)),
        (nn.Linear(32, 48, bias=False), (32,)),
        (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5, 3)),
        (nn.Conv1d(4, 6, 3, 2, 1), (2, 4, 9)),
        (nn.Conv2d(6, 9, (3, 2), (2, 1), (1, 0), (1, 2), groups=3), (2, 6, 9, 8)),
        (nn.Conv2d(8, 8, (3, 5), padding="same", groups=8), (1, 8, 5, 6)),
        (nn.Conv2d(1, 4, 1, padding="valid"), (2, 1, 5, 6)),
        (nn.Conv3d(2, 3, 2), (1, 2, 4, 3, 5)),
        (nn.LSTM(5, 6), (4, 2, 5)),
        (nn.LSTM(5, 6, 3, bias=False, batch_first=True, bidirectional=True), (4, 2, 5)),
    ],
    ids=str,
)
def test_a_layer_gives_pytorchs_result_and_layout(layer, shape):
    ours, theirs = both(layer)
    for x in torch.randn(shape), torch.randn(*shape, 2)[..., 1]:
        got, expected = ours(x), theirs(x)
        close(got, expected)
        assert isinstance(got, tuple) or got.stride() == expected.stride()
    assert calls(ours) >= 2


def test_an_lstm_takes_its_state():
    ours, theirs = both(nn.LSTM(5, 6, 2, bidirectional=True))
    x, state = torch.randn(3, 2, 5), (torch.randn(4, 2, 6), torch.randn(4, 2, 6))
    close(ours(x, state), theirs(x, state))
    close(ours(input=x, hx=state), theirs(x, state))
    assert calls(ours) == 1


def test_chains_are_fused_and_a_view_still_works():
    ours, theirs = both(Net())
    x = image()
    with primcache.Profiler() as profiler:
        close(ours(x), theirs(x))
    assert notes(ours)["stem.0"] == "with BatchNorm2d, ReLU"
    assert notes(ours)["stem.1"] == "fused into 0"
    assert "post_op=binary_add" in profiler.table()
    assert calls(ours) == 3
    # A layer that is called by itself is just that layer.
    close(ours.stem[0](x), theirs.stem[0](x))
    assert ours.stem(x).is_contiguous()


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.conv.weight.mul_(2),
        lambda net: net.head.weight[3, 5].add_(1),
        lambda net: net.head.weight.data.mul_(2),
        lambda net: net.head.bias.data.add_(1),
        lambda net: net.norm.running_var.data.add_(1),
        lambda net: setattr(net.norm, "eps", 1.0),
        lambda net: setattr(net.head.weight, "data", net.head.weight.flip(0)),
        lambda net: setattr(net.conv, "bias", nn.Parameter(torch.ones(16))),
        lambda net: net.load_state_dict(
            {k: v * 2 for k, v in net.state_dict().items()}
        ),
        lambda net: net.load_state_dict(
            {k: v * 2 for k, v in net.state_dict().items()}, assign=True
        ),
        lambda net: setattr(net, "residual", False),
        lambda net: setattr(net, "norm", nn.Tanh()),
        lambda net: net.stem.append(nn.Sigmoid()),
        lambda net: net.norm.train(),
        lambda net: net.train(),
        lambda net: net.share_memory(),
        lambda net: net.head.weight.detach().numpy().fill(0.5),
        lambda net: net.conv.weight.data[:, 3:].zero_(),
        lambda net: setattr(net.conv, "_conv_forward", lambda x, *_: x),
        lambda net: prune.l1_unstructured(net.conv, "weight", 0.5),
        lambda net: parametrizations.weight_norm(net.head),
        lambda net: net.norm.register_forward_hook(lambda _, x, y: y + 1),
        lambda net: net.conv.register_forward_pre_hook(lambda _, x: x[0] * 2),
        lambda net: net.stem[2].register_forward_hook(lambda _, x, y: -y),
    ],
)
def test_it_follows_a_change_to_the_model(change):
    ours, theirs = both(Net())
    x = image()
    ours(x)
    change(ours)
    change(theirs)
    torch.testing.assert_close(ours(x), theirs(x), rtol=1e-4, atol=1e-4)


def test_a_models_own_code_runs_as_written():
    seen = []

    class Noting(Net):
        def forward(self, x):
            seen.append(x)
            return self.norm(self.conv(x))

    class Asking(Net):
        def forward(self, x):
            return self.norm(self.conv(x)) * (2 if isinstance(x, torch.Tensor) else 3)

    class Overwriting(Net):
        def forward(self, x):
            x = x.clone()
            y = self.conv(x)
            x *= 2
            return y + x

    x = torch.randn(1, 16, 4, 4)
    for kind in Noting, Asking, Overwriting:
        ours, theirs = both(kind())
        close(ours(x), theirs(x))
    assert len(seen) == 2


def test_copies_and_files_work_and_it_can_be_undone():
    ours, theirs = both(Net(), budget="8MiB")
    x = image()
    ours(x)
    close(ours.state_dict(), theirs.state_dict())
    assert repr(ours) == repr(theirs)
    file = io.BytesIO()
    torch.save(ours, file)
    file.seek(0)
    for other in (
        copy.deepcopy(ours),
        pickle.loads(pickle.dumps(ours)),
        torch.load(file, weights_only=False),
    ):
        close(other(x), theirs(x))
        assert calls(other) == 3
        assert context_of(other).stats()["budget_bytes"] == 8 << 20
        other.head.weight.zero_()
    close(ours(x), theirs(x))
    context = context_of(ours)
    assert undo(optimize(ours)) is ours
    assert [(type(m), vars(m).keys()) for m in ours.modules()] == [
        (type(m), vars(m).keys()) for m in theirs.modules()
    ]
    weights = context.stats()["weights"]
    assert weights["bytes"] == weights["kept_bytes"] == 0


def test_packed_weights_go_with_the_model():
    model = optimize(nn.Linear(64, 64))
    model(torch.ones(32, 64))
    model(torch.ones(7, 64))
    context = context_of(model)
    assert context.stats()["weights"]["packs"] == 1
    del model
    gc.collect()
    assert context.stats()["weights"]["bytes"] == 0


def test_parameters_that_others_can_write_to_are_never_stale():
    theirs, memory = nn.Linear(8, 4), bytearray(4 * 8 * 4)
    theirs.weight.data = torch.frombuffer(memory, dtype=torch.float32).view(4, 8)
    ours, x = optimize(copy.copy(theirs)), torch.ones(2, 8)
    ours(x)
    memory[3] = 0x40
    close(ours(x), theirs(x))
    assert "could not be seen" in str(explain(ours))


def test_a_mapped_checkpoint_is_taken(tmp_path):
    theirs, ours = Net().eval(), Net().eval()
    torch.save(theirs.state_dict(), tmp_path / "net")
    ours.load_state_dict(torch.load(tmp_path / "net", mmap=True), assign=True)
    x = image()
    close(optimize(ours)(x), theirs(x))
    assert calls(ours) == 3


def test_a_model_that_was_made_in_inference_mode_works():
    with torch.inference_mode():
        ours, theirs = both(Net())
        x = image()
        for _ in range(2):
            close(ours(x), theirs(x))
            for model in ours, theirs:
                model.conv.weight.mul_(2)
    assert calls(ours) == 6


@pytest.mark.parametrize(("outputs", "calls"), [(16, 0), (32, 1)])
def test_a_large_1x1_convolution_of_few_planes_runs_in_pytorch(outputs, calls):
    theirs, x = nn.Conv1d(64, outputs, 1).eval(), torch.randn(1, 64, 20000)
    ours, threads = optimize(copy.deepcopy(theirs)), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            torch.testing.assert_close(ours(x), theirs(x))
    finally:
        torch.set_num_threads(threads)
    assert explain(ours)[0].calls == calls


def test_what_it_cannot_run_runs_in_pytorch():
    ours, theirs = both(Net())
    x = image()
    with torch.enable_grad():
        for model in ours, theirs:
            model(x).sum().backward()
    close(ours.conv.weight.grad, theirs.conv.weight.grad)
    assert "gradients" in notes(ours)["conv"]
    with torch.autocast("cpu", torch.float16):
        assert torch.equal(ours(x), theirs(x))
    if hasattr(torch.jit, "trace"):
        close(torch.jit.trace(ours, x, check_trace=False)(2 * x), theirs(2 * x))
    assert calls(ours) == 0
    rows = torch.randn(3, 256)
    close(torch.vmap(ours.head)(rows), theirs.head(rows))
    close(*(torch.func.jvp(model.head, (rows,), (rows,)) for model in (ours, theirs)))
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        ours.head(torch.ones(2, 3))
    assert torch.equal(ours.double()(x.double()), theirs.double()(x.double()))
    assert "float64" in notes(ours)["head"]
    assert ours.to("meta")(x.double().to("meta")).is_meta
    undo(ours)


def test_explain_gives_a_reason_for_each_layer_that_is_not_taken():
    class Own(nn.Linear):
        def forward(self, x):
            return super().forward(x) + 1

    model = optimize(
        nn.Sequential(
            Own(2, 2), nn.GRU(2, 2), nn.Linear(2, 2).double(), nn.Linear(2, 2)
        )
    )
    assert [layer.taken for layer in explain(model)] == [False, False, False, True]
    for phrase in "forward() of its own", "kind of layer", "float64":
        assert phrase in str(explain(model))


def test_int8_is_close():
    ours, theirs = both(
        nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 48)), int8=True
    )
    x = torch.randn(2, 9, 64)
    assert 1e-5 < (ours(x) - theirs(x)).abs().max() < 0.03
    assert calls(ours) == 2


def test_the_ops_show_in_pytorchs_profiler():
    ours, theirs = both(Net())
    x = image()
    with torch.profiler.profile() as profile:
        got = ours(x)
    close(got, theirs(x))
    assert {"primcache::linear", "primcache::convolution"} <= {
        e.name for e in profile.events()
    }


def test_the_ops_survive_export_and_compile():
    ours, theirs = both(Net())
    batch = {"x": {0: torch.export.Dim("batch")}}
    for strict in False, True:
        exported = torch.export.export(
            ours, (image(),), dynamic_shapes=batch, strict=strict
        )
        assert "primcache.linear" in str(exported.graph)
        assert "primcache.convolution" in str(exported.graph)
    # A strict export takes pointers to the parameters.
    optimize(ours)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    for model in exported.module(), compiled:
        for size in 3, 5:
            x, before = torch.randn(size, 3, 6, 6), context_of(ours).stats()["total"]
            close(model(x), theirs(x))
            after = context_of(ours).stats()["total"]
            assert (
                after["hits"] + after["misses"] >= before["hits"] + before["misses"] + 3
            )


def test_a_forked_worker_runs_the_model():
    ours, theirs = both(Net())
    x = image()
    expected = theirs(x)
    ours(x)
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: close(ours(x[:1]), expected[:1]), daemon=True
    )
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_threads_share_a_model():
    ours, theirs = both(Net())
    errors = []

    def serve():
        with torch.inference_mode():
            for x in (torch.randn(1 + n % 5, 3, 6, 6) for n in range(50)):
                errors.append((ours(x) - theirs(x)).abs().max())

    threads = [threading.Thread(target=serve) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(errors) == 200
    assert max(errors) < 2e-5


@pytest.mark.parametrize("imports", ["torch, primcache", "primcache, torch"])
@pytest.mark.parametrize("threads", [1, 2])
def test_there_is_one_team_of_threads(imports, threads):
    program = f"""
import os, time, {imports}, primcache.torch
torch.set_num_threads({threads})
torch.set_grad_enabled(False)
x, layer = torch.ones(512, 512), torch.nn.Linear(512, 512)
layer(x).exp()
before = set(os.listdir("/proc/self/task"))
with primcache.Profiler() as profiler:
    primcache.torch.optimize(layer)(x)
# The threads that warm up and measure sizes end by themselves. A second team never would.
while set(os.listdir("/proc/self/task")) != before:
    time.sleep(0.01)
assert len({{line.split()[-1] for line in open("/proc/self/maps") if "omp" in line.rpartition("/lib")[2][:4]}}) == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


def test_a_linear_layer_notices_each_change_after_its_usual_calls():
    theirs = nn.Linear(8, 4)
    ours, x = optimize(copy.deepcopy(theirs)), torch.randn(3, 2, 8)

    def check(x):
        for _ in range(3):
            torch.testing.assert_close(ours(x), theirs(x))

    with torch.no_grad():
        for view in x, x[0], x[0, 0], x.transpose(0, 1), x[:0]:
            check(view)
        for layer in ours, theirs:
            layer.weight[1, 3] = 5
            layer.bias.data += 1
        check(x)
        with torch.autocast("cpu"):
            assert ours(x).dtype is torch.bfloat16
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            ours(x[..., :7].contiguous())
    with torch.enable_grad():
        assert ours(x).requires_grad
    with torch.no_grad():
        ours.double(), theirs.double()
        check(x.double())


def test_a_direct_call_keeps_none_of_its_callers_variables():
    class Own(nn.Linear):
        def encode(self, x):
            large = torch.ones(3)
            watch = weakref.ref(large)
            self.forward(x)
            del large
            return watch()

    assert optimize(Own(8, 8)).encode(torch.ones(2, 8)) is None


def test_a_module_made_from_anothers_attributes_uses_its_own_parameters():
    class Own(nn.Linear):
        def encode(self, x):
            return self.forward(x)

    replica, x = optimize(Own(8, 8))._replicate_for_data_parallel(), torch.randn(2, 8)
    replica.weight, replica.bias = torch.eye(8), torch.zeros(8)
    close(replica(x), x)
    close(replica.encode(x), x)


@pytest.mark.parametrize("kind", [nn.Conv3d, nn.ConvTranspose3d, nn.Conv2d])
def test_autocast_gives_pytorchs_strides(kind):
    flat = kind is nn.Conv2d
    layout = torch.channels_last if flat else torch.channels_last_3d
    ours, theirs = both(kind(4, 4, 3).to(memory_format=layout))
    x = torch.randn(2, 4, *[6] * (3 - flat))
    with torch.autocast("cpu"):
        for each in x, x.contiguous(memory_format=layout):
            assert ours(each).stride() == theirs(each).stride()
    assert calls(ours) == 2


def test_handed_over_weights_come_back_exactly_and_refuse_writes():
    ours, theirs = both(Net(), hand_over=True)
    x = image()
    close(ours(x), theirs(x))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    with pytest.raises(primcache.Error, match="undo"):
        ours.head.weight.mul_(2)
    assert torch.equal(undo(ours).head.weight, theirs.head.weight)


def test_a_bf16_model_gives_bf16():
    ours, theirs = both(Net().bfloat16())
    x = image().bfloat16()
    torch.testing.assert_close(ours(x), theirs(x), rtol=0.02, atol=0.02)
    assert calls(ours) == 3


def test_exclude_a_shared_context_and_compare():
    context = primcache.Context()
    ours, _ = both(Net(), context=context, exclude=["stem*"])
    assert context_of(ours) is context
    assert [layer.name for layer in explain(ours) if layer.taken] == ["conv", "head"]
    assert primcache.torch.compare(ours, image()).largest_difference < 2e-5
    with pytest.warns(UserWarning, match="takes nothing"):
        optimize(nn.GRU(2, 2))


@pytest.mark.parametrize(("place", "name"), [(functional, "relu"), (torch, "relu_")])
def test_a_patched_activation_is_not_fused(place, name, monkeypatch):
    ours, theirs = both(Net())
    monkeypatch.setattr(place, name, functional.silu)
    x = image()
    close(ours(x), theirs(x))
