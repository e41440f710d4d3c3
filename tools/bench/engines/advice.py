"""Follows the tool's advice for PyTorch programs, and sets the gain beside the prediction."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
from typing import Any

from models import BUILD, load

WIDTHS = random.Random(0).sample(range(160, 400, 8), 30)
# For each topic of advice: the widths of the images that ResNet-18 gets, and its variables.
PROGRAMS: dict[str, tuple[list[int], dict[str, str]]] = {
    "warm": (WIDTHS, {}),
    "capacity": (WIDTHS[:10] * 5, {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64"}),
    "bucket": (random.Random(0).sample(range(161, 225), 64), {}),
    "weights": ([160] * 40, {}),
    "layout": ([160] * 40, {}),
}
ROUNDS = 3


def serve(topic: str, setting: str) -> None:
    """After the Python in `setting`, times a request for each width that it reads."""
    import torch

    layout = torch.contiguous_format if topic == "layout" else torch.channels_last

    def image(width: int) -> Any:
        return torch.randn(1, 3, 160, width).contiguous(memory_format=layout)

    model = load("resnet18").to(memory_format=layout)
    names: dict[str, Any] = {"torch": torch, "model": model, "size": 0}
    names["one_input_of_each_size"] = map(image, PROGRAMS[topic][0])
    if "primcache" in setting:
        import primcache.torch

        names["primcache"] = primcache

    def follow() -> None:
        exec(setting, names)  # noqa: S102 - The line is our own tool's advice.

    with torch.inference_mode():
        follow()
        for line in sys.stdin:
            names["size"] = int(line)
            if topic == "bucket":
                follow()
            x = image(names["size"])
            start = time.perf_counter()
            names["model"](x)
            print(time.perf_counter() - start, flush=True)


def start(topic: str, setting: str = "", *tool: str) -> subprocess.Popen[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **PROGRAMS[topic][1]}
    if setting.startswith("ONEDNN_"):
        name, value = setting.split("=")
        environment[name], setting = value, ""
    return subprocess.Popen(
        [*tool, sys.executable, __file__, "--serve", topic, setting],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def seconds(server: subprocess.Popen[str], width: int) -> float:
    assert server.stdin and server.stdout
    print(width, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def before_and_after(topic: str, setting: str) -> list[float]:
    """The two programs take turns. Their first request, of another size, is not counted."""
    with start(topic) as before, start(topic, setting) as after:
        times = [
            [seconds(server, width) for server in (before, after)]
            for width in [128, *PROGRAMS[topic][0]]
        ]
    return [sum(side) for side in zip(*times[1:])]


def compare(topic: str) -> None:
    with start(topic, "", str(BUILD / "bin/primcache"), "run", "--json", "--") as tool:
        output, _ = tool.communicate("".join(f"{one}\n" for one in PROGRAMS[topic][0]))
    pieces = json.loads(output[output.index("{") :])["advice"]["recommendations"]
    advice = next((piece for piece in pieces if piece["topic"] == topic), None)
    if advice is None:
        return print(f"| {topic}: not advised | | | |", flush=True)
    rounds = [before_and_after(topic, advice["setting"]) for _ in range(ROUNDS)]
    gain = statistics.median(before - after for before, after in rounds)
    print(
        f"| `{advice['setting']}` | {statistics.median(one[0] for one in rounds):.2f} "
        f"| {advice['seconds_saved']:.3f} | {gain:.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PROGRAMS)
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(*arguments.serve)
    print("| Advice | Seconds before | Predicted gain | Gain |")
    print("|---|---|---|---|")
    for topic in [arguments.only] if arguments.only else PROGRAMS:
        compare(topic)


if __name__ == "__main__":
    main()
