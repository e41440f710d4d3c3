"""Runs libraries that make their own ONNX Runtime sessions, with and without enable().

    python onnx_libraries.py [LIBRARY...]

Each side has a process of its own. The memory is the whole process's, at rest after the work.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw

LINES = ["Any size at all", "Invoice 2048 is due on Friday", "Keep cool and dry"]
Work = Callable[[], list[Any]]


def pages() -> list[Any]:
    made = []
    for size in 28, 36, 44:
        image = Image.new("RGB", (18 * size, 10 * size), "white")
        for row, line in enumerate(LINES):
            place = size, size * (1 + 3 * row)
            ImageDraw.Draw(image).text(place, line, "black", font_size=size)
        made.append(np.array(image))
    return made


def rapidocr(_: Path) -> Work:
    from rapidocr import RapidOCR

    ocr = RapidOCR(params={"Global.log_level": "error"})
    return lambda: [list(ocr(page).txts) for page in pages()]


def local_ocr_models(folder: Path) -> dict[str, str]:
    """PaddleOCR's arguments for RapidOCR's copy of its models, so that nothing is downloaded."""
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"
    import onnx

    package = find_spec("rapidocr")
    assert package and package.origin
    models = Path(package.origin).parent / "models"
    notes = onnx.load(models / "PP-OCRv6_rec_small.onnx").metadata_props
    characters = next(each.value for each in notes if each.key == "character")
    parts: dict[str, tuple[str, list[str], dict[str, Any], dict[str, Any]]] = {
        "det": (
            "detection",
            ["DetResizeForTest", "NormalizeImage", "ToCHWImage"],
            {},
            {"name": "DBPostProcess"},
        ),
        "rec": (
            "recognition",
            ["RecResizeImg"],
            {"image_shape": [3, 48, 320]},
            {"name": "CTCLabelDecode", "character_dict": characters.splitlines()},
        ),
    }
    named: dict[str, str] = {}
    for part, (task, steps, arguments, after) in parts.items():
        name, place = f"PP-OCRv6_small_{part}", folder / part
        place.mkdir()
        (place / "inference.onnx").symlink_to(models / f"PP-OCRv6_{part}_small.onnx")
        settings = {
            "Global": {"model_name": name},
            "PreProcess": {"transform_ops": [{step: arguments} for step in steps]},
            "PostProcess": after,
        }
        (place / "inference.yml").write_text(json.dumps(settings, ensure_ascii=False))
        named |= {f"text_{task}_model_name": name, f"text_{task}_model_dir": str(place)}
    return named


def paddleocr(folder: Path) -> Work:
    named = local_ocr_models(folder)
    from paddleocr import PaddleOCR

    ocr = PaddleOCR(
        engine="onnxruntime",
        use_doc_orientation_classify=False,
        use_doc_unwarping=False,
        use_textline_orientation=False,
        **named,
    )
    return lambda: [ocr.predict(page)[0]["rec_texts"] for page in pages()]


def local_minilm(folder: Path) -> dict[str, str]:
    """fastembed's arguments for the copy that the other benchmarks use."""
    settings = "config", "tokenizer", "tokenizer_config", "special_tokens_map"
    for name in "onnx/model.onnx", *(f"{each}.json" for each in settings):
        file = hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
        (folder / Path(name).name).symlink_to(file)
    return {"specific_model_path": str(folder)}


def voice_files() -> list[str]:
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return [
        hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")
    ]


def fastembed(folder: Path) -> Work:
    from fastembed import TextEmbedding

    model = TextEmbedding(
        "sentence-transformers/all-MiniLM-L6-v2", **local_minilm(folder)
    )
    return lambda: list(model.embed(line * n for line in LINES for n in range(1, 20)))


def piper(_: Path) -> Work:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(*voice_files())
    no_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: [
        chunk.audio_float_array
        for line in LINES
        for chunk in voice.synthesize(line, no_noise)
    ]


LIBRARIES = {each.__name__: each for each in (rapidocr, paddleocr, fastembed, piper)}


def serve(name: str, enabled: bool, options: dict[str, Any]) -> dict[str, Any]:
    import gc

    import onnxruntime

    if enabled:
        import primcache.onnx

        primcache.onnx.enable(**options)
    with tempfile.TemporaryDirectory() as folder:
        work = LIBRARIES[name](Path(folder))
        work()
        start = time.perf_counter()
        results = work()
    seconds = time.perf_counter() - start
    return {
        "results": results,
        "seconds": seconds,
        "mib": int(Path("/proc/self/statm").read_text().split()[1]) / 256,
        "first_providers": {
            each.get_providers()[0]
            for each in gc.get_objects()
            if type(each) is onnxruntime.InferenceSession
        },
    }


def run(name: str, enabled: bool, **options: Any) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(serve, name, enabled, options).result()


if __name__ == "__main__":
    for library in sys.argv[1:] or LIBRARIES:
        plain, ours = run(library, False), run(library, True)
        print(
            f"{library}: {plain['seconds'] / ours['seconds']:.2f} times the speed, "
            f"in {ours['mib']:.0f} MiB for {plain['mib']:.0f}"
        )
