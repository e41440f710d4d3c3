"""Runs ONNX models on primcache, inside ONNX Runtime.

session = primcache.onnx.session("model.onnx")
"""

import collections
import dataclasses
import json
import os
import tempfile
import threading
import time
import warnings
from pathlib import Path
from typing import Any, Literal

import onnxruntime

from . import InvalidArgumentError

__all__ = ["LIBRARY", "PROVIDER", "Explanation", "Node", "explain", "session"]

PROVIDER = "PrimcacheExecutionProvider"
LIBRARY = str(Path(__file__).parent / "bundled/libprimcache_onnx.so")

_SPINNING = "session.intra_op.allow_spinning"
_lock = threading.Lock()


class _Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    def end_profiling(self) -> Any:
        self.set_ep_dynamic_options({"ep.dynamic.primcache.end_profiling": "1"})
        return super().end_profiling()


def session(
    model: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
    budget: int | str | None = None,
    math: Literal["strict", "bf16"] | None = None,
    int8: bool = False,
    **provider_options: object,
) -> onnxruntime.InferenceSession:
    """An InferenceSession whose convolutions and linear layers run on primcache.

    `math="bf16"` and `int8` trade some accuracy for speed. docs/onnx.md lists the
    other options.
    """
    with _lock:
        if all(each.ep_name != PROVIDER for each in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(PROVIDER, LIBRARY)
    own = sess_options or onnxruntime.SessionOptions()
    if own.optimized_model_filepath:
        raise InvalidArgumentError(
            "ONNX Runtime cannot save a model with primcache's nodes; clear optimized_model_filepath"
        )
    try:
        own.get_session_config_entry(_SPINNING)
    except RuntimeError:
        own.add_session_config_entry(_SPINNING, "0")
    options = {
        "budget": budget,
        "math": math,
        "int8": bool(int8),
        "threads": own.intra_op_num_threads,
    }
    if own.enable_profiling:
        when = time.strftime("%Y-%m-%d_%H-%M-%S")
        options["trace_file"] = f"{own.profile_file_prefix}_{when}.primcache.json"
    texts = {
        name: str(value)
        for name, value in (options | provider_options).items()
        if value is not None
    }
    try:
        made = _Session(
            model,
            own,
            [(PROVIDER, texts), "CPUExecutionProvider"],
            enable_fallback=False,
        )
    except RuntimeError as error:
        _, ours, cause = str(error).partition("primcache: ")
        if not ours:
            raise
        raise InvalidArgumentError(cause.strip()) from None
    nodes = explain(made)
    if not any(node.taken for node in nodes):
        warnings.warn(
            f"primcache takes nothing from this model.\n{nodes}", stacklevel=2
        )
    return made


@dataclasses.dataclass(frozen=True)
class Node:
    name: str
    op: str
    # From 0, or -1 if ONNX Runtime runs the node.
    group: int
    why_left: str

    @property
    def taken(self) -> bool:
        return self.group >= 0


class Explanation(list[Node]):
    """The nodes of a model, after ONNX Runtime's basic rewrites. Print it for a summary."""

    # The weights that int8 has left in float, and the error that it would have made.
    float_layers: dict[str, float]
    # A snapshot of the session's context, with the fields that docs/formats.md lists.
    stats: dict[str, Any]

    def __str__(self) -> str:
        taken = [node for node in self if node.taken]
        groups = len({node.group for node in taken})
        left = collections.Counter(
            (node.op, node.why_left) for node in self if not node.taken
        )
        return "\n".join(
            [
                f"primcache takes {len(taken)} of {len(self)} nodes, in {groups} group{'s' * (groups != 1)}.",
                *(
                    f"{op} in ONNX Runtime: {count}, as {why}"
                    for (op, why), count in left.most_common()
                ),
                *(
                    f"{name} stays in float, as int8 would err by {error:.1%} of its results' spread"
                    for name, error in self.float_layers.items()
                ),
            ]
        )

    __repr__ = __str__


def explain(session: onnxruntime.InferenceSession) -> Explanation:
    """Says which nodes run on primcache, and why the others do not."""
    if (
        not isinstance(session, onnxruntime.InferenceSession)
        or PROVIDER not in session.get_providers()
    ):
        raise InvalidArgumentError(
            "this is not a session from primcache.onnx.session()"
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report")
        session.set_ep_dynamic_options({"ep.dynamic.primcache.explain": str(path)})
        report = json.loads(path.read_bytes())
    nodes = Explanation(Node(**node) for node in report["nodes"])
    nodes.float_layers, nodes.stats = report["float_layers"], report["stats"]
    return nodes
