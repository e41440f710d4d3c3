"""One engine in a process of its own: a JSON line of sizes in, one of timings out."""

import json
import os
import sys
import time
from pathlib import Path

from decoders import DECODERS, reading
from engines import ENGINES
from torch_models import TORCH_MODELS


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf(
        "SC_PAGE_SIZE"
    )


def main() -> None:
    # The frameworks print as they like.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    engines = {**ENGINES, **DECODERS, **TORCH_MODELS, "reading": reading}
    prepare = engines[sys.argv[1]](int(os.environ["OMP_NUM_THREADS"]))
    for line in sys.stdin:
        seconds, results = [], []
        for size in json.loads(line):
            call = prepare(size)
            start = time.perf_counter()
            result = call()
            seconds.append(time.perf_counter() - start)
            results.append(result.ravel()[:: result.size // 16].tolist())
        answers.write(json.dumps([seconds, results, resident_bytes()]) + "\n")


if __name__ == "__main__":
    main()
