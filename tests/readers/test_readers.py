"""Has other programs read what primcache writes for them."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
PRIMCACHE = str(ROOT / "build/bin/primcache")
LOG = str(ROOT / "tests/fixtures/small.log")


def run(*command, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"no {program}")


def test_prometheus_reads_the_metrics(tmp_path):
    path = tmp_path / "metrics.prom"
    command = [PRIMCACHE, "replay", "--json", "--session", "7", LOG]
    replay = json.loads(run(*command, PRIMCACHE_METRICS_FILE=str(path)))
    metrics = {m.name: m for m in text_string_to_metric_families(path.read_text())}
    for name in ["hits", "misses", "compiles"]:
        metric = metrics[f"primcache_{name}"]
        assert metric.type == "counter"
        assert sum(sample.value for sample in metric.samples) == replay[name]
    assert metrics["primcache_session_hits"].samples[0].labels == {"session": "7"}
    assert metrics["primcache_capacity"].samples[0].value == float("inf")


@needs("chromium")
def test_chromium_shows_the_report_and_runs_nothing_from_a_log(tmp_path):
    log = tmp_path / "log"
    name = "<img src=x onerror=document.title=1>"
    log.write_text(Path(LOG).read_text().replace(",softmax,", f",{name},"))
    page = tmp_path / "report.html"
    run(PRIMCACHE, "report", str(log), "-o", str(page))
    assert not re.search(r"https?:|<script|<link|url\(", page.read_text())
    # Its sandbox does not start under root, which is how containers run.
    root = ["--no-sandbox"] if os.geteuid() == 0 else []
    dom = run(
        "chromium",
        "--headless",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        *root,
        page.as_uri(),
    )
    assert "<title>primcache report: log</title>" in dom
    assert "&lt;img src=x" in dom
    assert "<img" not in dom
    assert len(re.findall(r'<path class="line\d"', dom)) == 4


@needs("tmux")
def test_top_follows_a_replay_through_a_resize_and_its_end(tmp_path):
    stats = tmp_path / "stats.json"

    def tmux(*arguments):
        return run("tmux", "-S", str(tmp_path / "socket"), *arguments)

    def shows(phrase):
        for _ in range(600):
            if phrase in tmux("capture-pane", "-p"):
                return True
            time.sleep(0.05)
        return False

    shell = f"{PRIMCACHE} top {stats}; echo status $?; sleep 60"
    tmux("new-session", "-d", "-x", "120", "-y", "40", shell)
    replay = None
    try:
        assert shows("waiting")
        replay = subprocess.Popen(
            [PRIMCACHE, "replay", "--capacity", "3", *[LOG] * 5000],
            env={
                **os.environ,
                "OMP_NUM_THREADS": "1",
                "PRIMCACHE_STATS_FILE": str(stats),
                "PRIMCACHE_STATS_INTERVAL_MS": "100",
            },
        )
        assert shows("a second")
        assert shows("evicted")
        for columns, rows in [(5, 2), (200, 60), (70, 12)]:
            tmux("resize-window", "-x", str(columns), "-y", str(rows))
            time.sleep(0.3)
        assert shows("running")
        replay.kill()
        assert shows("no update for")
        run(PRIMCACHE, "replay", LOG, PRIMCACHE_STATS_FILE=str(stats))
        assert shows("ended")
        tmux("send-keys", "q")
        assert shows("status 0")
    finally:
        if replay:
            replay.kill()
            replay.wait()
        tmux("kill-server")
