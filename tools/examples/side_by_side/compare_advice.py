"""Follows the tool's advice for PyTorch programs, and sets the gain beside the prediction.

Run it with the Python in build/frameworks/wheel.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

from engines import BUILD
from torch_models import load

# For each topic of advice: how many image widths ResNet-18 gets, and how often each comes.
PROGRAMS = {"warm": (24, 1), "capacity": (48, 3), "layout": (1, 40), "weights": (1, 40)}
ROUNDS = 3


def serve(topic: str, setting: str) -> None:
    """Prints the seconds that the requests took, after the line of Python in `setting`."""
    import torch

    widths, repeats = PROGRAMS[topic]
    images = [torch.randn(1, 3, 160, 160 + 8 * i) for i in range(widths)]
    names: dict[str, Any] = {"torch": torch, "one_input_of_each_size": images}
    names["model"] = load("resnet18")
    if "primcache" in setting:
        import primcache.torch

        names["primcache"] = primcache
    with torch.inference_mode():
        exec(setting, names)
        start = time.perf_counter()
        for image in images * repeats:
            names["model"](image)
    print(time.perf_counter() - start, file=sys.stderr)


def run(topic: str, setting: str = "", *tool: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    if setting.startswith("ONEDNN_"):
        name, value = setting.split("=")
        environment[name], setting = value, ""
    command = [*tool, sys.executable, __file__, "--serve", topic, setting]
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    )


def compare(topic: str) -> None:
    output = run(topic, "", str(BUILD / "bin/primcache"), "run", "--json", "--").stdout
    pieces = json.loads(output)["advice"]["recommendations"]
    advice = next(piece for piece in pieces if piece["topic"] == topic)
    rounds = [
        [float(run(topic, line).stderr.split()[-1]) for line in ("", advice["setting"])]
        for _ in range(ROUNDS)
    ]
    gain = statistics.median(before - after for before, after in rounds)
    print(
        f"| `{advice['setting']}` | {statistics.median(one[0] for one in rounds):.2f} "
        f"| {advice['seconds_saved']:.2f} | {gain:.2f} "
        f"| {gain / advice['seconds_saved']:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PROGRAMS)
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(*arguments.serve)
    print("| Advice | Seconds before | Predicted gain | Gain | Gain over predicted |")
    print("|---|---|---|---|---|")
    for topic in [arguments.only] if arguments.only else PROGRAMS:
        compare(topic)


if __name__ == "__main__":
    main()
