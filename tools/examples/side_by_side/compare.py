"""Times primcache beside other engines, on the same requests and threads.

Each engine has a process of its own, and they take turns a few requests at a
time. Those that wait are stopped, so that their threads cannot spin. Run
tools/test.sh --frameworks first.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FRAMEWORKS = HERE.parents[2] / "build/frameworks"
LENGTHS = [[length] for length in range(8, 129)]
IMAGES = [[96 + 13 * row, 96 + 7 * column] for row in range(10) for column in range(20)]
MINILM = ["primcache", "primcache, warm start", "PyTorch", "ONNX Runtime", "OpenVINO"]
TORCH = ["primcache", "eager", "Inductor"]
# The environment, the sizes, how often each comes, and the engines, ours first.
WORKLOADS = {
    "minilm": ("pytorch", [[length] for length in range(8, 257)], 2, MINILM),
    "torch-minilm": ("wheel", [[length] for length in range(8, 257)], 1, TORCH),
    "distilbert": ("wheel", [[length] for length in range(8, 257, 3)], 1, TORCH),
    "resnet18": ("wheel", IMAGES, 1, TORCH),
    "resnet50": ("wheel", IMAGES, 1, TORCH),
    "distilgpt2": ("wheel", LENGTHS[::6], 1, [*TORCH, "primcache, int8"]),
    "conv2d": ("paddle", LENGTHS, 8, ["primcache", "Paddle"]),
    "linear": ("paddle", LENGTHS, 8, ["primcache", "Paddle"]),
}
TURN = 10


class Worker:
    def __init__(self, environment: str, engine: str, threads: int) -> None:
        self.process = subprocess.Popen(
            [FRAMEWORKS / environment / "bin/python", HERE / "worker.py", engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": str(threads)},
            text=True,
        )
        self.seconds: list[float] = []
        self.resident: list[int] = []

    def run(self, sizes: list[list[int]]) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(sizes), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"{self.process.args!r} failed")
        self.process.send_signal(signal.SIGSTOP)
        seconds, results, resident = json.loads(answer)
        self.seconds += seconds
        self.resident.append(resident)
        return [value for result in results for value in result]


def compare(workload: str, threads: int) -> None:
    environment, sizes, repeats, names = WORKLOADS[workload]
    requests = random.Random(0).sample(sizes * repeats, len(sizes) * repeats)
    firsts = [requests.index(size) for size in sizes]
    with ExitStack() as stack:
        workers = [Worker(environment, f"{workload}/{name}", threads) for name in names]
        for worker in workers:
            stack.callback(worker.process.kill)
        for worker in workers:
            # Loading, and one size that does not come again, are not counted.
            worker.run([[size - 1 for size in sizes[0]]] * 3)
            worker.seconds.clear()
        for start in range(0, len(requests), TURN):
            ours, *others = [
                worker.run(requests[start : start + TURN]) for worker in workers
            ]
            for name, theirs in zip(names[1:], others):
                # Rounding may change a token, and then all that follow it.
                if not name.endswith("int8") and any(
                    not abs(a - b) <= 1e-3 for a, b in zip(ours, theirs, strict=True)
                ):
                    raise RuntimeError(f"{workload}: {name} gives another result")

    print(f"\n{workload}, threads: {threads}, requests: {len(requests)}\n")
    print(
        "| Engine | Total time over ours | Median, ms | 99th percentile | First sighting | Resident, MiB | Of that, growth |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, worker in zip(names, workers):
        ms = [1000 * seconds for seconds in worker.seconds]
        print(
            f"| {name} | {sum(worker.seconds) / sum(workers[0].seconds):.2f} "
            f"| {statistics.median(ms):.2f} | {statistics.quantiles(ms, n=100)[98]:.2f} "
            f"| {statistics.median(ms[i] for i in firsts):.2f} "
            f"| {worker.resident[-1] >> 20} | {(worker.resident[-1] - worker.resident[0]) >> 20} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", choices=WORKLOADS)
    arguments = parser.parse_args()
    for workload in [arguments.only] if arguments.only else WORKLOADS:
        compare(workload, arguments.threads)


if __name__ == "__main__":
    main()
