"""Models from transformers and timm: eager, under Inductor, and on primcache.torch."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from engines import Engine, tokens_of

BUDGET = "64MiB"
NEW_TOKENS = 24
TEXT = {
    "torch-minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased",
}
IMAGE = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
KINDS = ["primcache", "eager", "Inductor"]


def load(workload: str) -> Any:
    if workload in IMAGE:
        import timm

        return timm.create_model(IMAGE[workload], pretrained=True).eval()
    import transformers

    if workload in TEXT:
        return transformers.AutoModel.from_pretrained(TEXT[workload]).eval()
    return transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2"
    ).eval()


def engine(workload: str, kind: str, threads: int) -> Engine:
    import torch

    torch.set_num_threads(threads)
    # A copy is aligned and resident, where a mapped file may be neither.
    model = copy.deepcopy(load(workload))
    # primcache gets the model and the images as they come.
    ours = kind.startswith("primcache")
    layout = torch.contiguous_format if ours else torch.channels_last
    if ours:
        import primcache.torch

        primcache.torch.optimize(model, budget=BUDGET, int8=kind.endswith("int8"))
    elif workload in IMAGE:
        model = model.to(memory_format=layout)
    if kind == "Inductor":
        # With freezing it packs weights and folds batch norms too.
        model.forward = torch.compile(
            model.forward, dynamic=True, options={"freezing": True}
        )

    def prepare(size: list[int]) -> Callable[[], Any]:
        if workload in IMAGE:
            generator = torch.Generator().manual_seed(0)
            x = torch.randn(1, 3, *size, generator=generator).contiguous(
                memory_format=layout
            )
        else:
            x = torch.from_numpy(tokens_of(size[0]))

        def run() -> Any:
            with torch.inference_mode():
                if workload in IMAGE:
                    return model(x).numpy()
                if workload in TEXT:
                    return model(x).last_hidden_state.numpy()
                return model.generate(
                    x,
                    attention_mask=torch.ones_like(x),
                    min_new_tokens=NEW_TOKENS,
                    max_new_tokens=NEW_TOKENS,
                    do_sample=False,
                    pad_token_id=0,
                ).numpy()

        return run

    return prepare


TORCH_MODELS: dict[str, Callable[[int], Engine]] = {
    f"{workload}/{kind}": functools.partial(engine, workload, kind)
    for workload in [*TEXT, *IMAGE, "distilgpt2"]
    for kind in [*KINDS, "primcache, int8"]
}
