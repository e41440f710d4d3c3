"""Times a 1x64x64 linear layer from Python."""

import copy
import statistics
import timeit
from collections.abc import Callable

import primcache.torch
import torch

CALLS = 2000


def main() -> None:
    torch.set_num_threads(1)
    plain = torch.nn.Linear(64, 64)
    ours = primcache.torch.optimize(copy.deepcopy(plain))
    x, weights = torch.ones(1, 64), primcache.Weights(plain.weight)
    array, bias = x.numpy(), plain.bias.detach().numpy()
    calls: dict[str, Callable[[], object]] = {
        "torch.nn.Linear": lambda: plain(x),
        "the same, optimized": lambda: ours(x),
        "primcache.inner_product on NumPy": lambda: primcache.inner_product(
            array, weights, bias
        ),
    }
    with torch.inference_mode():
        rounds = [
            [timeit.timeit(call, number=CALLS) for call in calls.values()]
            for _ in range(31)
        ]
    print("| Call | us | Over torch.nn.Linear |\n|---|---|---|")
    for at, name in enumerate(calls):
        each = statistics.median(times[at] for times in rounds) / CALLS * 1e6
        ratio = statistics.median(times[at] / times[0] for times in rounds)
        print(f"| {name} | {each:.1f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
