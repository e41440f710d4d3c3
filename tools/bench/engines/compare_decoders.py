"""Times the decoder example beside PyTorch and llama.cpp, as compare.py does the others."""

import argparse
import os
import re
import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path

from compare import Worker
from decoders import DECODERS, decoder_folder, gguf_file, packed_file, write_gguf
from models import BUILD

TURN = 16
PROMPT = b"504 3575 282 4649 314"


def command(kind: str, steps: int) -> list[str]:
    program = str(BUILD / "bin/primcache-decoder")
    return [program, decoder_folder(), kind, str(steps), str(packed_file(kind))]


def proportional_mebibytes(kind: str, count: int) -> float:
    """Of that many decoders together, in the midst of a text."""
    with ExitStack() as stack:
        processes = []
        for _ in range(count):
            process = subprocess.Popen(
                command(kind, 4000),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "OMP_NUM_THREADS": "1"},
            )
            stack.callback(process.kill)
            assert process.stdin and process.stdout
            process.stdin.write(PROMPT)
            process.stdin.close()
            process.stdout.read(40)
            processes.append(process)
        texts = [Path(f"/proc/{p.pid}/smaps_rollup").read_text() for p in processes]
    return sum(int(re.findall(r"\nPss: +(\d+)", text)[0]) for text in texts) / 1024


def compare(threads: int, prompt: int, steps: int, perplexity: bool) -> None:
    """Each engine is a new process that has seen two tokens, and no other length."""
    with ExitStack() as stack:
        workers = {}
        for name in [*DECODERS, "reading"]:
            worker = workers[name] = Worker("decoders:smollm2", name, threads)
            stack.callback(worker.process.kill)
            worker.run([[2, 0]])
            worker.seconds.clear()
        reader = workers.pop("reading")
        ours = None
        for name, worker in workers.items():
            logits = worker.run([[prompt, 0]])
            ours = ours or logits
            if "f32" in name and max(abs(a - b) for a, b in zip(ours, logits)) > 0.1:
                raise RuntimeError(f"{name} gives another result")
        for first in range(prompt, prompt + steps, TURN):
            for worker in workers.values():
                worker.run([[1, first + i] for i in range(TURN)])
            reader.run([[0]])

        bandwidth = (512 << 20) / statistics.median(reader.seconds)
        print(f"\nthreads: {threads}, prompt: {prompt}, {bandwidth / 1e9:.1f} GB/s\n")
        print(
            "| Engine | Prompt, tokens/s | Steps/s | Share of the bandwidth | Resident, MiB | Perplexity |"
        )
        print("|---|---|---|---|---|---|")
        for name, worker in workers.items():
            rate = (len(worker.seconds) - 1) / sum(worker.seconds[1:])
            weights = packed_file("f32" if "f32" in name else "int8").stat().st_size
            print(
                f"| {name} | {prompt / worker.seconds[0]:.0f} | {rate:.1f} "
                f"| {rate * weights / bandwidth:.2f} | {worker.resident[-1] >> 20} |",
                f"{worker.run([[256, -1]])[0]:.2f} |" if perplexity else "|",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--steps", type=int, default=256)
    arguments = parser.parse_args()
    for kind, theirs in ("f32", "F32"), ("int8", "Q8_0"):
        subprocess.run(command(kind, 1), input=PROMPT, check=True, capture_output=True)
        if not gguf_file(theirs).exists():
            write_gguf(theirs)
        one, four = (proportional_mebibytes(kind, count) for count in (1, 4))
        print(f"{kind}: one process takes {one:.0f} MiB, and four {four:.0f} MiB")
    for prompt in 32, 512:
        compare(arguments.threads, prompt, arguments.steps, perplexity=prompt == 512)


if __name__ == "__main__":
    main()
