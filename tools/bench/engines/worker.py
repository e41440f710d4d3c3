"""One engine in a process of its own: a JSON line of sizes in, one of timings out."""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf(
        "SC_PAGE_SIZE"
    )


def sketch(result: Any) -> list[float]:
    """A few sums with seeded signs. Distances between these are about those between results."""
    values, count = result.ravel().astype(float), 128
    if values.size > count:
        values *= np.random.default_rng(0).choice(np.int8([-1, 1]), values.size)
    parts = np.array_split(values, min(values.size, count))
    return [float(part.sum()) for part in parts]


def main() -> None:
    # The frameworks print as they like.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    module, model, kind = sys.argv[1:]
    prepare = importlib.import_module(module).engine(
        model, kind, int(os.environ["OMP_NUM_THREADS"])
    )
    for line in sys.stdin:
        seconds, results = [], []
        for size in json.loads(line):
            call = prepare(size)
            start = time.perf_counter()
            result = call()
            seconds.append(time.perf_counter() - start)
            results.append(sketch(result))
        answers.write(json.dumps([seconds, results, resident_bytes()]) + "\n")


if __name__ == "__main__":
    main()
