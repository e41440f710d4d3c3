"""The engines that run SmolLM2. A size is a count of tokens and the position of the first.

Position 0 starts a new text. Position -1 does too, and asks for the perplexity.
"""

import ctypes
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from models import BUILD, TEXT, Engine, model_folder

# Takes tokens, whether they start a text, and how many rows of logits are wanted.
Decode = Callable[[Any, bool, int], Any]
WORDS = 49152


def decoder_folder() -> str:
    files = "config.json", "model.safetensors", "tokenizer.json"
    return model_folder("SMOLLM2_DIR", "HuggingFaceTB/SmolLM2-135M-Instruct", *files)


def packed_file(kind: str) -> Path:
    return BUILD / f"frameworks/decoder.{kind}.packed"


def text_tokens() -> Any:
    """Prose that the model has never seen."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{decoder_folder()}/tokenizer.json")
    return np.array(tokenizer.encode(TEXT * 3).ids, np.int64)


def engine_of(decode: Decode) -> Engine:
    tokens = text_tokens()

    def perplexity(count: int) -> Any:
        logits = decode(tokens[:count], True, count).astype(np.float64)
        chosen = logits[np.arange(count), tokens[1 : count + 1]]
        return np.full(16, np.exp(np.mean(np.log(np.exp(logits).sum(1)) - chosen)))

    def prepare(size: list[int]) -> Callable[[], Any]:
        count, first = size
        if first < 0:
            return lambda: perplexity(count)
        return lambda: decode(tokens[first : first + count], first == 0, 1)

    return prepare


def logits_at(address: Any, rows: int) -> Any:
    if not address:
        raise RuntimeError("the decoder failed")
    return np.ctypeslib.as_array(address, (rows, WORDS))


def primcache(kind: str) -> Engine:
    library = ctypes.CDLL(str(BUILD / "bin/libdecoder_for_python.so"))
    library.DecoderOpen.restype = ctypes.c_void_p
    library.DecoderRun.restype = ctypes.POINTER(ctypes.c_float)
    paths = decoder_folder().encode(), bytes(packed_file(kind))
    opened = ctypes.c_void_p(library.DecoderOpen(paths[0], kind == "int8", paths[1]))
    if not opened:
        raise RuntimeError("the model did not load")

    def decode(tokens: Any, restart: bool, wanted: int) -> Any:
        counts = ctypes.c_size_t(len(tokens)), ctypes.c_size_t(wanted)
        address = library.DecoderRun(opened, restart, tokens.ctypes, *counts)
        return logits_at(address, wanted)

    return engine_of(decode)


def pytorch(threads: int) -> Engine:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(decoder_folder(), dtype=torch.float32)
    cache = None

    def decode(tokens: Any, restart: bool, wanted: int) -> Any:
        nonlocal cache
        with torch.inference_mode():
            output = model(
                torch.from_numpy(tokens)[None],
                past_key_values=None if restart else cache,
                logits_to_keep=wanted,
            )
        cache = output.past_key_values
        return output.logits[0].numpy()

    return engine_of(decode)


def gguf_file(kind: str) -> Path:
    return BUILD / f"frameworks/decoder.{kind}.gguf"


def write_gguf(kind: str) -> None:
    """The model as llama.cpp reads it, in F32 or Q8_0, without a tokenizer."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads(Path(decoder_folder(), "config.json").read_text())
    depth = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(gguf_file(kind), "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(f"{decoder_folder()}/model.safetensors").items():
        values = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp turns neighbouring pairs, and not the two halves of a head.
            halves = values.reshape(-1, 2, depth // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = gguf.GGMLQuantizationType[kind if values.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]),
            gguf.quants.quantize(values, stored),
            raw_dtype=stored,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama(threads: int, kind: str, flash: bool) -> Engine:
    import llama_cpp as api
    from llama_cpp import _logger

    _logger.set_verbose(False)
    has = Path("/proc/cpuinfo").read_text().split()
    uses = api.llama_print_system_info().decode()
    for flag, name in ("avx2", "AVX2 = 1"), ("avx512f", "AVX512 = 1"):
        if flag in has and name not in uses:
            raise RuntimeError(f"llama.cpp was built without {flag}: {uses}")
    api.llama_backend_init()
    path = os.fsencode(gguf_file(kind))
    model = api.llama_model_load_from_file(path, api.llama_model_default_params())
    settings = api.llama_context_default_params()
    settings.n_ctx = 1024
    settings.n_threads = settings.n_threads_batch = threads
    settings.flash_attn_type = int(flash)
    context = api.llama_init_from_model(model, settings)
    batch = api.llama_batch_init(512, 0, 1)
    length = 0

    def decode(tokens: Any, restart: bool, wanted: int) -> Any:
        nonlocal length
        if restart:
            api.llama_memory_clear(api.llama_get_memory(context), False)
            length = 0
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens.tolist()):
            batch.token[i], batch.pos[i] = token, length + i
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
            batch.logits[i] = i >= len(tokens) - wanted
        length += len(tokens)
        failed = api.llama_decode(context, batch)
        return logits_at(None if failed else api.llama_get_logits(context), wanted)

    return engine_of(decode)


def reading(threads: int) -> Engine:
    """Reads 512 MiB from memory, in huge pages, at each call."""
    import torch

    values = torch.from_numpy(np.ones((64, 2 << 20), np.float32))
    return lambda size: lambda: values.sum(1).numpy()


DECODERS: dict[str, Callable[[int], Engine]] = {
    "primcache f32": lambda threads: primcache("f32"),
    "PyTorch f32": pytorch,
    "llama.cpp f32": lambda threads: llama(threads, "F32", False),
    "llama.cpp f32, flash attention": lambda threads: llama(threads, "F32", True),
    "primcache int8": lambda threads: primcache("int8"),
    "llama.cpp Q8_0": lambda threads: llama(threads, "Q8_0", False),
    "llama.cpp Q8_0, flash attention": lambda threads: llama(threads, "Q8_0", True),
}


def engine(_: str, kind: str, threads: int) -> Engine:
    return (reading if kind == "reading" else DECODERS[kind])(threads)
