"""Races every ONNX model against plain ONNX Runtime, for docs/performance.md's table and chart."""

import argparse
from statistics import geometric_mean

from compare import WORKLOADS, race
from matplotlib import pyplot
from onnx_zoo import onnx_file

TITLES = {
    "minilm": "MiniLM, one text",
    "minilm-batches": "MiniLM, batches of 32",
    "minilm-fused": "MiniLM with fused ops, batches of 8",
    "minilm-fused-f16": "The same in f16",
    "minilm-quantized": "MiniLM, already quantized",
    "reranker": "A reranker, batches of 16",
    "dinov2": "DINOv2 small",
    "whisper": "Whisper tiny's encoder",
    "piper": "Piper",
    "kokoro": "Kokoro",
    "detector": "PP-OCRv6's detector",
    "recognizer": "PP-OCRv6's recognizer",
    "mobilenetv3": "MobileNetV3",
    "resnet50": "ResNet-50",
    "resnext50": "ResNeXt-50",
}
PLAIN, F32, INT8, UNPADDED = (
    "ONNX Runtime",
    "primcache",
    "primcache, int8",
    "primcache, no padding",
)
REQUESTS = 24


def measure(model: str) -> list[float | None]:
    """Prints its row. Returns its speeds: f32 on one thread and on two, no padding and int8."""
    # Once, and not in each worker.
    onnx_file(model)
    workload = f"onnx_models:{model}"
    others = [name for name in (UNPADDED, INT8) if name in WORKLOADS[workload][1]]
    one = race(workload, [PLAIN, F32], 1, REQUESTS)
    two = race(workload, [PLAIN, F32, *others], 2, REQUESTS)
    speeds: list[float | None] = [one[F32].speed]
    speeds += [
        two[name].speed if name in two else None for name in (F32, UNPADDED, INT8)
    ]
    print_row(
        TITLES[model],
        *(f"{speed:.2f}" if speed else "" for speed in speeds),
        f"{two[INT8].error:.1%}" if INT8 in two else "",
        f"{two[F32].resident_mib} for {two[PLAIN].resident_mib}",
    )
    return speeds


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def draw(speeds: dict[str, list[float | None]], path: str) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    picture, plot = pyplot.subplots(figsize=(7.5, 4.2), layout="constrained")
    bars = {"one thread": "#8fbcdb", "two threads": "#0072b2"}
    for column, (label, colour) in enumerate(bars.items()):
        places = [row + 0.4 * column - 0.2 for row in range(len(speeds))]
        widths = [own[column] for own in speeds.values()]
        plot.barh(places, widths, 0.4, color=colour, label=label)
    plot.axvline(1, color="black", linewidth=0.8)
    plot.set_yticks(range(len(speeds)), [TITLES[model] for model in speeds])
    plot.set(
        xlabel="Speed in f32, where ONNX Runtime's is 1", ylim=(len(speeds) - 0.4, -0.6)
    )
    plot.spines[["top", "right"]].set_visible(False)
    plot.legend(frameon=False, loc="lower right")
    picture.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", help="the SVG file to write")
    path = parser.parse_args().chart
    heads = "Model, f32 on one thread, f32, `skip_padding`, int8, int8's error, MiB"
    print_row(*heads.split(", "))
    print("|---" * 7 + "|")
    speeds = {model: measure(model) for model in TITLES}
    means = [geometric_mean(filter(None, column)) for column in zip(*speeds.values())]
    print_row("Geometric mean", *(f"{mean:.2f}" for mean in means), "", "")
    draw(speeds, path)


if __name__ == "__main__":
    main()
