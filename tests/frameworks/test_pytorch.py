import copy

import pytest
import torch
from engines import BUILD, resnet18
from primcache_torch import Cache, swap
from torch import nn

BUDGET = 32 << 20


@pytest.fixture
def cache():
    with torch.no_grad():
        yield Cache(str(BUILD / "src/libprimcache_c.so"), BUDGET)


def test_resnet_gives_pytorchs_logits_inside_the_budget(cache):
    model = resnet18()
    ours = swap(copy.deepcopy(model), cache)
    assert not any(type(m) in (nn.Conv2d, nn.Linear) for m in ours.modules())
    torch.manual_seed(0)
    for step in range(200):
        image = torch.randn(1, 3, 40 + step % 20 * 5, 40 + step // 20 * 11)
        torch.testing.assert_close(ours(image), model(image), rtol=0, atol=1e-4)
        assert cache.stats().bytes <= BUDGET
    assert cache.stats().evictions > 0


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2d(6, 9, (3, 2), (2, 1), (1, 0), (1, 2), groups=3), (2, 6, 9, 8)),
        (nn.Conv2d(3, 4, 1, bias=False), (3, 5, 5)),
        (nn.Linear(7, 5), (2, 3, 7)),
        (nn.Linear(7, 5), (0, 7)),
    ],
)
def test_a_layer_shares_its_parameters_and_follows_them(cache, layer, shape):
    ours = swap(layer, cache)
    assert ours.weight is layer.weight
    view = torch.randn(*shape, 2)[..., 1]
    for _ in range(2):
        torch.testing.assert_close(ours(view), layer(view))
        layer.weight.mul_(2)


def test_what_cannot_be_done_is_an_error(cache):
    ours = swap(nn.Linear(7, 5), cache)
    with pytest.raises(RuntimeError, match="2x6"):
        ours(torch.randn(2, 6))
    with pytest.raises(RuntimeError, match="64 bits"):
        ours(torch.randn(2, 7).double())
    with torch.enable_grad(), pytest.raises(RuntimeError, match="no gradient"):
        ours(torch.randn(2, 7))
