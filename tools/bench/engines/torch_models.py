"""PyTorch models: eager, under Inductor, and on primcache.torch."""

import copy
from collections.abc import Callable
from typing import Any

from models import DECODERS, ENCODERS, Engine, image_of, load, tokens_of

STEPS = 16


def engine(name: str, kind: str, threads: int) -> Engine:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    name, _, plain = name.partition("-")
    # A copy is aligned and resident, where a mapped file may be neither.
    model = copy.deepcopy(load(name))
    layout = torch.contiguous_format if plain else torch.channels_last
    model = model.to(memory_format=layout)
    dtype = torch.bfloat16 if kind == "eager, bf16" else torch.float32
    if kind.startswith("primcache"):
        import primcache.torch

        primcache.torch.optimize(
            model,
            budget="32MiB",
            math="bf16" if "bf16" in kind else None,
            int8="int8" in kind,
        )
    elif kind == "eager, int8":
        model = torch.ao.quantization.quantize_dynamic(model)
    elif kind == "eager, bf16":
        model = model.to(dtype)
    elif kind == "Inductor":
        # With freezing it packs weights and folds batch norms too.
        model.forward = torch.compile(
            model.forward, dynamic=True, options={"freezing": True}
        )

    def prepare(size: list[int]) -> Callable[[], Any]:
        if len(size) == 2:
            x = torch.from_numpy(image_of(*size)).to(dtype, memory_format=layout)
            return lambda: model(x).float().numpy()
        x = torch.from_numpy(tokens_of(size[0] + STEPS * (name in DECODERS)))
        if name in ENCODERS:
            return lambda: model(x).last_hidden_state.float().numpy()
        cache = model(x[:, :-STEPS], logits_to_keep=1).past_key_values

        def steps() -> Any:
            for token in x[:, -STEPS:].split(1, 1):
                logits = model(token, past_key_values=cache).logits
            return logits.float().log_softmax(-1).numpy()

        return steps

    return prepare
