"""Draws the README's chart. It needs matplotlib.

tools/run.sh --json | python tools/bench/chart.py docs/sizes.svg
"""

import json
import sys

from matplotlib import pyplot


def main() -> None:
    figures = json.load(sys.stdin)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    picture, axes = pyplot.subplots(1, 4, figsize=(9.5, 2.4), layout="constrained")
    plots = iter(axes)
    for name in "ResNet-18", "MobileNetV2":
        sides = {"plain oneDNN": figures[name]["baseline"], "primcache": figures[name]}
        for column, (title, unit) in enumerate(
            [("seconds so far", 1), ("MiB of growth", 2**20)]
        ):
            plot = next(plots)
            for (label, side), colour in zip(sides.items(), ["#999999", "#0072b2"]):
                values = [point[column] / unit for point in side["so_far"]]
                plot.plot(range(1, len(values) + 1), values, colour, label=label)
            plot.set(
                title=f"{name}: {title}", xlabel="images, each of a new size", ylim=0
            )
            plot.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False)
    picture.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
