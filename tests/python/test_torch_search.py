"""Random small models, with views, writes, hooks and updates between their layers.

PRIMCACHE_TEST_SEEDS sets how many.
"""

import copy
import os
import random

import pytest

torch = pytest.importorskip("torch")
from primcache.torch import explain, optimize
from torch import nn


def convolution(pick, channels):
    outputs = pick.choice([1, 4, 6, 16, 20])
    groups = pick.choice([1, 1, 1, 2, channels])
    groups = groups if channels % groups == 0 else 1
    outputs = channels if groups == channels else outputs * groups
    taps = pick.choice([1, 1, 2, 3, 3, (1, 3)])
    options = {
        "groups": groups,
        "bias": pick.random() < 0.7,
        "stride": pick.choice([1, 1, 2]),
    }
    if pick.random() < 0.2:
        layers = [nn.ConvTranspose2d(channels, outputs, taps, **options)]
    else:
        layers = [nn.Conv2d(channels, outputs, taps, padding=int(taps != 1), **options)]
    if pick.random() < 0.4:
        layers.append(nn.BatchNorm2d(outputs))
        layers[-1].running_var.uniform_(0.5, 2)
        layers[-1].running_mean.normal_()
    if pick.random() < 0.6:
        kind = pick.choice([nn.ReLU, nn.ReLU6, nn.SiLU, nn.Hardswish, nn.LeakyReLU])
        layers.append(
            pick.choice([kind(inplace=pick.random() < 0.5), nn.GELU(), nn.Tanh()])
        )
    if pick.random() < 0.15:
        pick.choice(layers).register_forward_hook(lambda _, x, y: y * 0.5)
    return nn.Sequential(*layers), outputs


class Rows(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())

    def forward(self, x):
        return self.linear(x.movedim(1, -1)).movedim(-1, 1)


def write_through_a_view(x):
    x = x.clone()
    x.flatten(2)[..., 0] = 1
    return x


BETWEEN = [
    lambda x: x,
    lambda x: x.transpose(2, 3),
    lambda x: x[..., ::2],
    lambda x: x.contiguous(),
    lambda x: x.contiguous(memory_format=torch.channels_last),
    lambda x: x[:1].expand(2, -1, -1, -1),
    lambda x: x + 0.1 * torch.randn_like(x),
    lambda x: x.mean((2, 3), keepdim=True),
    write_through_a_view,
]
UPDATES = [
    lambda p: p.mul_(0.5),
    lambda p: p.data[0].zero_(),
    lambda p: p.detach().numpy().__setitem__(-1, 0.25),
    lambda p: setattr(p, "data", p.data.flip(0)),
    lambda p: None,
]


def run(layers, between, x):
    torch.manual_seed(1)
    results = []
    for layer, change in zip(layers, between):
        results.append(x := layer(change(x)))
    return results


@torch.no_grad()
def agree(seed):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    channels = first = pick.choice([1, 3, 16])
    theirs = nn.ModuleList()
    for _ in range(pick.randint(1, 4)):
        if pick.random() < 0.25:
            layer, channels = Rows(channels, 8), 8
        else:
            layer, channels = convolution(pick, channels)
        theirs.append(layer)
    theirs.eval()
    if pick.random() < 0.3:
        theirs.to(memory_format=torch.channels_last)
    ours = optimize(copy.deepcopy(theirs))
    between = pick.choices(BETWEEN, k=len(theirs))
    for _ in range(3):
        x = torch.randn(
            pick.randint(1, 2), first, pick.randint(1, 9), pick.randint(1, 9)
        )
        for got, expected in zip(run(ours, between, x), run(theirs, between, x)):
            torch.testing.assert_close(
                got,
                expected,
                rtol=1e-4,
                atol=1e-4,
                msg=lambda text: f"seed {seed}: {text}",
            )
            assert got.stride() == expected.stride(), seed
        update, index = pick.choice(UPDATES), pick.randrange(100)
        for model in ours, theirs:
            parameters = list(model.parameters())
            update(parameters[index % len(parameters)])
    return sum(layer.calls for layer in explain(ours)), 3 * len(theirs)


def test_a_grouped_result_of_one_pixel_has_pytorchs_strides():
    theirs = nn.ConvTranspose2d(8, 8, 1, groups=8, bias=False)
    ours = optimize(copy.deepcopy(theirs).eval())
    x = torch.randn(1, 1, 1, 8).movedim(-1, 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            assert ours(x).stride() == theirs(x).stride()
    finally:
        torch.set_num_threads(threads)


def test_random_models_agree_with_pytorch():
    seeds = range(int(os.environ.get("PRIMCACHE_TEST_SEEDS", "200")))
    taken, calls = map(sum, zip(*map(agree, seeds)))
    assert taken > 0.8 * calls
