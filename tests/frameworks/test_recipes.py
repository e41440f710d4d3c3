"""Each recipe in the manual runs on primcache, and prints what its last comment says."""

import json
import re
import subprocess
import sys
from pathlib import Path

import onnx_libraries
import pytest
from PIL import Image

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
RECIPES = dict(
    re.findall(r"^## (\S+)$.*?```python\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)
)


def bound(name, arguments):
    """Code that gives a library's class these arguments too."""
    module = name.partition(".")[0]
    return f"import functools, {module}; {name} = functools.partial({name}, **{arguments!r})\n"


@pytest.mark.parametrize(
    "library", ["fastembed", "sentence-transformers", "RapidOCR", "PaddleOCR", "Piper"]
)
def test_recipe(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRIMCACHE_STATS_FILE", "stats.%c")
    Image.fromarray(onnx_libraries.pages()[0]).save("page.png")
    program = RECIPES[library]
    printed = program.rpartition("  # ")[2]
    if library == "fastembed":
        local = onnx_libraries.local_minilm(tmp_path)
        program = bound("fastembed.TextEmbedding", local) + program
    elif library == "PaddleOCR":
        local = onnx_libraries.local_ocr_models(tmp_path)
        program = bound("paddleocr.PaddleOCR", local) + program
    elif library == "Piper":
        for file in onnx_libraries.voice_files():
            Path(Path(file).name).symlink_to(file)
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True) == printed
    )
    totals = [
        json.loads(file.read_text())["total"] for file in tmp_path.glob("stats.*")
    ]
    assert sum(total["hits"] + total["misses"] for total in totals) > 30
