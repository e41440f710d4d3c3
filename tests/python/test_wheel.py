"""What the wheel holds, and that it stands alone."""

import json
import re
import subprocess
import sys
from pathlib import Path

import primcache
import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = Path(primcache.__file__).resolve().parent
BLOCKS = [
    match
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    # Those need more libraries, so tests/frameworks runs them.
    if page.name != "recipes.md"
    for match in re.findall(
        r"```python\n(.*?)```\n\n```text\n(.*?)```", page.read_text(), re.DOTALL
    )
]


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def under_run(program):
    script = f"import numpy; x = numpy.ones((8, 8), 'f'); {program}"
    command = Path(sys.executable).with_name("primcache")
    return json.loads(
        output(command, "run", "--json", "--", sys.executable, "-c", script)
    )


def test_the_command_runs():
    command = Path(sys.executable).with_name("primcache")
    assert primcache.__version__ in output(command, "--version")
    assert "convolution" in output(command, "stats", ROOT / "tests/fixtures/small.log")
    assert "convolution" in output(command, "replay", ROOT / "tests/fixtures/small.log")
    assert subprocess.run([command, "stats", "absent"], check=False).returncode != 0


@pytest.mark.parametrize(
    "program",
    [
        "import primcache; f = lambda: primcache.matmul(x, x)",
        (
            "import torch, primcache.torch; torch.set_grad_enabled(False); "
            "m = primcache.torch.optimize(torch.nn.Linear(8, 8)); f = lambda: m(torch.tensor(x))"
        ),
        # Each call's session has gone before the next one's is made.
        (
            "import graphs, primcache.onnx; g = graphs.Graph([8, 8]); "
            "m = g.model(g.add('MatMul', 'x', g.weights(8, 8))); "
            "f = lambda: primcache.onnx.session(m).run(None, {'x': x})"
        ),
    ],
    ids=["arrays", "pytorch", "onnxruntime"],
)
def test_run_reads_primcaches_own_statistics(program, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    shown = under_run(f"{program}; [f() for _ in range(30)]")
    assert shown["stats"]["executions"] == 30
    assert shown["advice"] is None


def test_run_counts_a_forked_childs_calls_once_and_names_a_loss():
    stats = under_run("""import os, primcache
primcache.matmul(x, x)
for ends in exit, os._exit:
    if os.fork() == 0:
        primcache.matmul(x, x), primcache.matmul(x, x), __import__("time").sleep(1)
        ends(0)
    os.wait()""")["stats"]
    assert stats["executions"] == stats["by_kind"][0]["executions"] == 5
    assert "latest calls are missing" in stats["remarks"][0]


def test_it_loads_nothing_from_where_it_was_built():
    maps = output(
        sys.executable, "-c", "import primcache; print(open('/proc/self/maps').read())"
    )
    ours = [
        line.split()[-1]
        for line in maps.splitlines()
        if re.search("dnnl|tbb|absl", line)
    ]
    assert any("dnnl" in path for path in ours)
    assert all(path.startswith(f"{PACKAGE}/bundled/libprimcache_") for path in ours)


def test_no_symbol_of_its_onednn_can_clash():
    for library in [
        *PACKAGE.glob("bundled/*_primcache.*"),
        *PACKAGE.glob("bundled/*dnnl*"),
    ]:
        names = [line.split()[-1] for line in output("nm", "-D", library).splitlines()]
        ours = [name for name in names if "dnnl" in name]
        assert ours
        assert all(
            name.startswith(("primcache_", "_ZN9primcache", "_ZNK9primcache"))
            for name in ours
        )


def test_it_needs_no_newer_openmp_than_pytorch_2_6_has():
    versions = {
        float(version)
        for library in PACKAGE.rglob("*.so*")
        for version in re.findall(r" U \w+@G?OMP_(\d\.\d)", output("nm", "-D", library))
    }
    assert max(versions) < 5


def test_it_ships_types_and_licences():
    assert (PACKAGE / "py.typed").exists()
    assert (PACKAGE / "_native.pyi").exists()
    for name in "onednn", "nanobind", "ittapi", "libhwy", "onnxruntime-cpp":
        assert list((PACKAGE / "bundled/licences" / name).iterdir())
    assert (
        "GENERAL PUBLIC" in (PACKAGE / "bundled/licences/libgomp/COPYING3").read_text()
    )
    assert not list(PACKAGE.glob("bundled/*crypto*"))


@pytest.mark.parametrize(("program", "printed"), BLOCKS, ids=range(len(BLOCKS)))
def test_the_manuals_programs_print_what_it_says(
    program, printed, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert output(sys.executable, "-c", program) == printed
