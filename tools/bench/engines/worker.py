"""One engine in a process of its own: a JSON line of sizes in, one of timings out."""

import importlib
import json
import os
import sys
import time
from pathlib import Path

import numpy as np


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf(
        "SC_PAGE_SIZE"
    )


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
            # The largest of each part stands for it, since most of a softmax is 0.
            parts = np.array_split(result.ravel(), min(result.size, 128))
            results.append([float(part.max()) for part in parts])
        answers.write(json.dumps([seconds, results, resident_bytes()]) + "\n")


if __name__ == "__main__":
    main()
