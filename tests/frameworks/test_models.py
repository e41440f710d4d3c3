"""primcache.torch on real models, against the same models in PyTorch."""

import copy
import pickle

import pytest
import timm
import torch
import transformers
from models import load
from primcache.torch import context_of, explain, optimize


def tokens(*shape):
    return torch.randint(1000, 30000, shape)


def padded(length):
    mask = torch.ones(2, length, dtype=torch.long)
    mask[1, length // 2 :] = 0
    return {"input_ids": tokens(2, length), "attention_mask": mask}


def pretrained(name):
    return transformers.AutoModel.from_pretrained(name)


def images(size):
    return {"x": torch.randn(2, 3, 50 + size, 90)}


MODELS = {
    "minilm": (lambda: load("minilm"), padded),
    "distilbert": (lambda: load("distilbert"), padded),
    "distilgpt2": (lambda: load("distilgpt2").transformer, padded),
    "resnet18": (lambda: load("resnet18"), images),
    "resnet50": (lambda: load("resnet50"), images),
    "mobilenetv3": (lambda: timm.create_model("mobilenetv3_small_100"), images),
    "convnext": (lambda: timm.create_model("convnext_atto"), images),
    "t5": (
        lambda: pretrained("google-t5/t5-small"),
        lambda size: {**padded(size), "decoder_input_ids": tokens(2, 5)},
    ),
    "vit": (
        lambda: pretrained("google/vit-base-patch16-224"),
        lambda _: {"pixel_values": torch.randn(1, 3, 224, 224)},
    ),
    "whisper": (
        lambda: pretrained("openai/whisper-tiny"),
        lambda size: {
            "input_features": torch.randn(1, 80, 3000),
            "decoder_input_ids": tokens(1, size),
        },
    ),
}


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("name", MODELS)
def test_outputs_match(name):
    make, inputs_of = MODELS[name]
    theirs = make().eval()
    ours = pickle.loads(pickle.dumps(optimize(copy.deepcopy(theirs))))
    for size in 7, 70:
        inputs = inputs_of(size)
        got, expected = ours(**inputs)[0], theirs(**inputs)[0]
        if name == "whisper":
            # PyTorch's own f32 errs by nearly 1e-3 here, so both are held against f64.
            inputs["input_features"] = inputs["input_features"].double()
            right = copy.deepcopy(theirs).double()(**inputs)[0]
            assert (got - right).norm() < 3 * (expected - right).norm()
            continue
        # The outputs of distilgpt2 pass 100, where a float's step is 1e-5.
        limit = 1e-3 if name == "distilgpt2" else 1e-4
        torch.testing.assert_close(got, expected, rtol=0, atol=limit)
    layers = [
        layer
        for layer in explain(ours)
        if layer.kind in ("Linear", "Conv1D", "Conv1d", "Conv2d")
    ]
    assert layers
    assert all(layer.calls == 2 for layer in layers)


def test_generate_gives_the_same_tokens():
    theirs = load("distilgpt2")
    # As it is loaded, since a copy would have other addresses.
    ours, prompt = optimize(load("distilgpt2")), tokens(1, 9)
    for options in {}, {"num_beams": 3}:
        got, expected = (
            model.generate(prompt, max_new_tokens=20, pad_token_id=0, **options)
            for model in (ours, theirs)
        )
        assert got.tolist() == expected.tolist()
    assert not any("ran in PyTorch" in layer.note for layer in explain(ours))


def test_a_model_is_saved_as_it_would_have_been(tmp_path):
    theirs = pretrained("microsoft/resnet-50").eval()
    optimize(copy.deepcopy(theirs)).save_pretrained(tmp_path)
    loaded = pretrained(tmp_path)
    assert type(loaded) is type(theirs)
    torch.testing.assert_close(loaded.state_dict(), theirs.state_dict())


def test_images_of_many_sizes_stay_inside_the_budget():
    model = optimize(load("resnet18"), budget="1MiB")
    for step in range(40):
        model(torch.randn(1, 3, 40 + step, 80 - step))
        assert context_of(model).stats()["bytes"]["total"] <= 1 << 20
    # Only plans fill it, since no size compiles.
    assert context_of(model).stats()["total"]["evictions"] > 0, (
        "the budget was never reached"
    )
