"""Times Attention beside PyTorch's scaled_dot_product_attention, call by call in turn.

OMP_NUM_THREADS sets the threads.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import primcache
import torch

HEADS, DEPTH = 12, 64


def seconds(call: Callable[[], Any]) -> float:
    # The first call brings this side's memory into the CPU's caches.
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def ours_over_theirs(queries: int, keys: int, causal: bool) -> float:
    inputs = [torch.randn(1, HEADS, length, DEPTH) for length in (queries, keys, keys)]

    def ours() -> Any:
        return primcache.attention(*inputs, causal=causal)

    def theirs() -> Any:
        return torch.nn.functional.scaled_dot_product_attention(
            *inputs, is_causal=causal
        )

    torch.testing.assert_close(ours(), theirs())
    rounds = 7 if queries > 1000 else 201
    return statistics.median(seconds(ours) / seconds(theirs) for _ in range(rounds))


def main() -> None:
    worst = 0.0
    for queries, keys in (1, 1024), (128, 128), (2048, 2048):
        for causal in [False, True] if queries == keys else [False]:
            with torch.inference_mode():
                ratio = ours_over_theirs(queries, keys, causal)
            print(f"{queries}x{keys}{', causal' * causal}: {ratio:.2f}")
            worst = max(worst, ratio)
    print(f"attention_over_torch {worst:.2f}")


if __name__ == "__main__":
    main()
