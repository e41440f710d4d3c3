import os
import re
import subprocess

import numpy as np
import torch
from engines import BUILD, minilm_folder
from transformers import AutoModel, AutoTokenizer


def serve(requests, *arguments):
    return subprocess.run(
        [BUILD / "bin/primcache-minilm", *arguments],
        input="".join(" ".join(map(str, tokens)) + "\n" for tokens in requests),
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )


def test_embeddings_match_the_reference_cold_and_warm(tmp_path):
    folder = minilm_folder()
    tokenize = AutoTokenizer.from_pretrained(folder)
    sentence = "A cached call should cost no more than one made by hand. "
    requests = [tokenize(sentence * n)["input_ids"] for n in (0, 1, 2, 5, 9, 36)]
    requests += [requests[-1][:n] for n in (1, 3, 8, 17, 33, 64, 127, 128)]
    model = AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        means = [
            model(torch.tensor([r])).last_hidden_state[0].mean(0) for r in requests
        ]
    expected = torch.nn.functional.normalize(torch.stack(means)).numpy()

    for warm in (False, True):
        ran = serve(requests, folder, tmp_path / "manifest")
        ahead, serving, promoted, _ = map(int, re.findall(r"\d+", ran.stderr))
        assert (ahead > 0) == warm
        # Once warm, only a shape that has come often is compiled for.
        assert (serving <= promoted) == warm
        got = np.loadtxt(ran.stdout.splitlines())
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)


def test_bad_input_is_named(tmp_path):
    folder = minilm_folder()
    assert "no token 99999" in serve([[1], [99999]], folder).stderr
    assert "0 tokens" in serve([[]], folder).stderr
    assert "line 1" in serve([["word"]], folder).stderr
    assert "cannot open" in serve([], tmp_path).stderr
    with open(f"{folder}/model.safetensors", "rb") as whole:
        (tmp_path / "model.safetensors").write_bytes(whole.read(1 << 20))
    assert "not a whole safetensors file" in serve([], tmp_path).stderr
