"""Times Attention beside PyTorch's scaled_dot_product_attention, call by call in turn.

Run it with the Python in build/frameworks/pytorch. OMP_NUM_THREADS sets the threads.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from engines import BUILD

# isort: split
from primcache_torch import Cache, View

HEADS, DEPTH = 12, 64


def seconds(call: Callable[[], Any]) -> float:
    # The first call brings this side's memory into the CPU's caches.
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def ours_over_theirs(cache: Cache, queries: int, keys: int, causal: bool) -> float:
    inputs = [torch.randn(1, HEADS, length, DEPTH) for length in (queries, keys, keys)]
    result = torch.empty_like(inputs[0])
    views = [View(tensor) for tensor in (*inputs, result)]

    def ours() -> None:
        cache.call("attention", cache.handle, *views, None, causal, None)

    def theirs() -> Any:
        return torch.nn.functional.scaled_dot_product_attention(
            *inputs, is_causal=causal
        )

    ours()
    torch.testing.assert_close(result, theirs())
    rounds = 7 if queries > 1000 else 201
    return statistics.median(seconds(ours) / seconds(theirs) for _ in range(rounds))


def main() -> None:
    cache = Cache(str(BUILD / "src/libprimcache_c.so"))
    worst = 0.0
    for queries, keys in (1, 1024), (128, 128), (2048, 2048):
        for causal in [False, True] if queries == keys else [False]:
            with torch.inference_mode():
                ratio = ours_over_theirs(cache, queries, keys, causal)
            print(f"{queries}x{keys}{', causal' * causal}: {ratio:.2f}")
            worst = max(worst, ratio)
    print(f"attention_over_torch {worst:.2f}")


if __name__ == "__main__":
    main()
