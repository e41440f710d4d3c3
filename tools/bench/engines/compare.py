"""Times primcache beside other engines, from cold, on sizes that each come once.

Each engine has a process of its own, and they take turns a few requests at a
time. Those that wait are stopped, so that their threads cannot spin. The first
engine's time and results are the reference.
"""

import argparse
import json
import math
import os
import random
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from models import BUILD

LENGTHS = [[length] for length in range(8, 257)]
IMAGES = [[96 + 13 * row, 96 + 7 * column] for row in range(10) for column in range(20)]
PAGES = [[32 * row, 32 * column] for row in range(8, 21) for column in range(8, 21)]
LINES = [[48, width] for width in range(80, 640)]
OURS = ["primcache", "primcache, bf16", "primcache, int8"]
ONNX = ["ONNX Runtime", *OURS, "OpenVINO", "OpenVINO, bf16"]
PADDED = [*ONNX[:4], "primcache, no padding", "primcache, no padding, int8"]
PATCHES = [[14 * row, 14 * column] for row in range(10, 21) for column in range(10, 21)]
TEXT = ["eager", *OURS, "eager, bf16", "eager, int8"]
IMAGE = ["eager", *OURS[:2], "eager, bf16"]
NETWORKS = "resnet18", "resnet50", "resnext50", "unet", "mobilenetv3", "efficientnet"
# Its waveform is chaotic, so its error means nothing.
CHAOTIC = "onnx_models:kokoro"
# The sizes and the engines, by the module that has the engines and its model.
WORKLOADS = {
    "onnx_models:detector": (PAGES, [*ONNX, "ONNX Runtime with its defaults"]),
    "onnx_models:recognizer": (LINES, ONNX),
    **{
        f"onnx_models:{name}": (IMAGES, ONNX)
        for name in ("resnet18", "resnet50", "resnext50", "mobilenetv3")
    },
    "onnx_models:dinov2": (PATCHES, ONNX[:4]),
    "onnx_models:whisper": ([[seed] for seed in range(4)], ONNX[:4]),
    "onnx_models:piper": (LENGTHS[12:52], ONNX[:2]),
    CHAOTIC: (LENGTHS[12:52:10], ONNX[:2]),
    "onnx_models:minilm-quantized": (LENGTHS, ONNX[:2]),
    **{
        f"onnx_models:{name}": (
            [[batch, first] for first in range(0, 96 + batch, batch)],
            PADDED,
        )
        for name, batch in {
            "minilm-batches": 32,
            "minilm-fused": 8,
            "minilm-fused-f16": 8,
            "reranker": 16,
        }.items()
    },
    "onnx_models:minilm": (LENGTHS, [*ONNX, "ONNX Runtime, int8"]),
    "torch_models:minilm": (LENGTHS, TEXT),
    "torch_models:distilbert": (LENGTHS, TEXT),
    "torch_models:distilgpt2": (LENGTHS[:64], ["eager", *OURS]),
    "torch_models:smollm2": (LENGTHS[:64], ["eager", *OURS[::2]]),
    **{f"torch_models:{name}": (IMAGES, IMAGE) for name in NETWORKS},
    **{f"torch_models:{name}-nchw": (IMAGES, IMAGE[:2]) for name in NETWORKS},
}
TURN = 4


class Worker:
    def __init__(self, workload: str, engine: str, threads: int) -> None:
        variables = {"OMP_NUM_THREADS": str(threads)}
        # The decoder needs its oneDNN's C++ runtime, and NumPy would load the system's.
        runtime = BUILD / "env/lib/libstdc++.so.6"
        if workload.startswith("decoders:") and runtime.exists():
            variables["LD_PRELOAD"] = str(runtime)
        self.process = subprocess.Popen(
            [
                sys.executable,
                Path(__file__).with_name("worker.py"),
                *workload.split(":"),
                engine,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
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


class Figures(NamedTuple):
    speed: float
    mean_ms: float
    error: float
    resident_mib: int
    growth_mib: int


def race(
    workload: str, names: list[str], threads: int, count: int, one_size: bool = False
) -> dict[str, Figures]:
    sizes = WORKLOADS[workload][0]
    first, *requests = random.Random(0).sample(sizes, min(count + 1, len(sizes)))
    requests = [first] * len(requests) if one_size else requests
    results: list[list[float]] = [[] for _ in names]
    with ExitStack() as stack:
        workers = [Worker(workload, name, threads) for name in names]
        for worker in workers:
            stack.callback(worker.process.kill)
        for worker in workers:
            # Loading, and the first request, are not counted.
            worker.run([first])
            worker.seconds.clear()
        for start in range(0, len(requests), TURN):
            for worker, own in zip(workers, results):
                own += worker.run(requests[start : start + TURN])

    figures = {}
    for name, worker, own in zip(names, workers, results):
        error = math.dist(own, results[0]) / math.hypot(*results[0])
        narrow = re.search("bf16|f16$|int8|smollm2|quantized", f"{name} {workload}")
        if (
            name.startswith("primcache")
            and workload != CHAOTIC
            and not error < (0.1 if narrow else 1e-4)
        ):
            raise RuntimeError(f"{workload}: {name} is off by {error:.1e}")
        figures[name] = Figures(
            sum(workers[0].seconds) / sum(worker.seconds),
            1000 * sum(worker.seconds) / len(requests),
            error,
            worker.resident[-1] >> 20,
            (worker.resident[-1] - worker.resident[0]) >> 20,
        )
    return figures


def compare(workload: str, arguments: argparse.Namespace) -> None:
    names = WORKLOADS[workload][1]
    names = names[:1] + (arguments.engine or names[1:])
    figures = race(
        workload, names, arguments.threads, arguments.requests, arguments.one_size
    )
    print(f"\n{workload}, threads: {arguments.threads}\n")
    print("| Engine | Speed | Mean ms | Error | Resident MiB | Of that, growth |")
    print("|---" * 6 + "|")
    for name, own in figures.items():
        row = "| {} | {:.2f} | {:.1f} | {:.1e} | {} | {} |"
        print(row.format(name, *own), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="+", help=f"parts of these names: {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--requests", type=int, default=40)
    parser.add_argument(
        "--engine", action="append", help="only these, beside the first"
    )
    parser.add_argument("--one-size", action="store_true", help="repeat the first size")
    arguments = parser.parse_args()
    for part in arguments.workloads:
        for workload in (
            [part]
            if part in WORKLOADS
            else [each for each in WORKLOADS if part in each]
        ):
            compare(workload, arguments)


if __name__ == "__main__":
    main()
