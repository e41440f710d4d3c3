"""Measures a model on primcache against the same model in plain PyTorch."""

import copy
import dataclasses
import statistics
import time
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree

from .. import Context


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Times are the medians of calls that take turns. Print it for a sentence on each."""

    seconds: float
    pytorch_seconds: float
    # What primcache holds for the model's context, and what PyTorch's parameters take.
    cache_bytes: int
    packed_bytes: int
    parameter_bytes: int
    # Over all the tensors that the model returns.
    largest_difference: float
    largest_value: float

    def __str__(self) -> str:
        sizes = self.cache_bytes, self.packed_bytes, self.parameter_bytes
        cache, packed, parameters = (f"{size / 2**20:.1f} MiB" for size in sizes)
        return (
            f"time: {1e3 * self.seconds:.3g} ms against PyTorch's {1e3 * self.pytorch_seconds:.3g} ms, "
            f"or {self.pytorch_seconds / self.seconds:.2f} times as fast\n"
            f"memory: {cache} of cache and {packed} of packed weights, for {parameters} of parameters\n"
            f"largest difference: {self.largest_difference:.2g}, in results of up to {self.largest_value:.2g}"
        )

    __repr__ = __str__


def _tensors(result: Any) -> list[Tensor]:
    found = []
    for leaf in _pytree.tree_leaves(result):
        if isinstance(leaf, Tensor):
            found.append(leaf.double().flatten())
        elif dataclasses.is_dataclass(leaf):
            found += _tensors(vars(leaf))
    return found


def compare_models(
    ours: nn.Module, plain: nn.Module, context: Context, *inputs: Any
) -> Comparison:
    times: tuple[list[float], ...] = [], []
    results = []
    while len(times[0]) < 4 or (sum(map(sum, times)) < 2 and len(times[0]) < 100):
        for model, own in zip((ours, plain), times):
            args, kwargs = copy.deepcopy(inputs)
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                start = time.perf_counter()
                result = model(*args, **kwargs)
                own.append(time.perf_counter() - start)
            if len(own) == 1:
                results.append(torch.cat([torch.zeros(1), *_tensors(result)]))
    got, expected = results
    alike = (got == expected) | (got.isnan() & expected.isnan())
    stats = context.stats()
    return Comparison(
        seconds=statistics.median(times[0][1:]),
        pytorch_seconds=statistics.median(times[1][1:]),
        cache_bytes=stats["bytes"]["total"],
        packed_bytes=sum(
            stats["weights"][part] for part in ("bytes", "kept_bytes", "mapped_bytes")
        ),
        parameter_bytes=sum(each.nbytes for each in plain.parameters()),
        largest_difference=(got - expected).abs().masked_fill(alike, 0).max().item(),
        largest_value=expected.nan_to_num(0, 0, 0).abs().max().item(),
    )
