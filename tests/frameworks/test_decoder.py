import subprocess

import pytest
import torch
from compare import Worker
from decoders import decoder_folder, text_tokens
from models import BUILD
from transformers import AutoModelForCausalLM


def decode(tokens, *arguments):
    return subprocess.run(
        [BUILD / "bin/primcache-decoder", *arguments],
        input=" ".join(map(str, tokens)),
        capture_output=True,
        text=True,
        check=False,
    )


def test_greedy_tokens_equal_the_reference_with_and_without_the_file(tmp_path):
    prompt = text_tokens()[:40].tolist()
    model = AutoModelForCausalLM.from_pretrained(decoder_folder(), dtype=torch.float32)
    expected = model.generate(
        torch.tensor([prompt]), max_new_tokens=100, do_sample=False, eos_token_id=-1
    )[0, len(prompt) :].tolist()
    assert len(expected) == 100
    for phrase in [" 0 MiB mapped", " 0 packs; weights: 0 MiB in memory"]:
        ran = decode(prompt, decoder_folder(), "f32", "100", tmp_path / "packed")
        assert phrase in ran.stderr
        assert [int(token) for token in ran.stdout.split()] == expected


def perplexity(kind):
    worker = Worker("decoders:smollm2", f"primcache {kind}", threads=2)
    try:
        return worker.run([[256, -1]])[0]
    finally:
        worker.process.kill()


def test_int8_keeps_most_of_the_quality():
    assert perplexity("int8") == pytest.approx(perplexity("f32"), rel=0.02)


def test_bad_input_is_named(tmp_path):
    arguments = decoder_folder(), "int8", "1"
    assert "no token 99999" in decode([1, 99999], *arguments).stderr
    assert "0 tokens" in decode([], *arguments).stderr
    assert "not a list of token IDs" in decode(["word"], *arguments).stderr
    assert "cannot open" in decode([1], tmp_path, "f32", "1").stderr
    assert decode([1], decoder_folder(), "int4", "1").returncode == 2
