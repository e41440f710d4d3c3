"""Runs a layer and the batch norm, addition and activation after it as one op."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.compiler import is_compiling
from torch.nn import functional
from torch.nn.modules import module as hooks

from . import _layers
from ._adopt import Forward, roles_of
from ._trace import Trace

# What a step does: one of these, or an activation by the library's name for it.
NORM, ADD, NOTHING = "batch_norm", "add", "nothing"

_MODULES = {
    _layers.full_name(kind): meaning
    for meaning, kinds in {
        NORM: (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d),
        NOTHING: (nn.Identity, nn.Dropout),
        "relu": (nn.ReLU,),
        "relu6": (nn.ReLU6,),
        "gelu_erf": (nn.GELU,),
        "swish": (nn.SiLU,),
        "hardswish": (nn.Hardswish,),
        "logistic": (nn.Sigmoid,),
        "tanh": (nn.Tanh,),
    }.items()
    for kind in kinds
} | {
    "transformers.activations.GELUActivation": "gelu_erf",
    "transformers.activations.GELUTanh": "gelu_tanh",
    "transformers.activations.NewGELUActivation": "gelu_tanh",
    "transformers.activations.SiLUActivation": "swish",
    "timm.layers.activations.GELU": "gelu_erf",
    "timm.layers.activations.GELUTanh": "gelu_tanh",
}
_FUNCTIONS = {
    torch.relu: "relu",
    functional.relu: "relu",
    functional.relu6: "relu6",
    functional.gelu: "gelu_erf",
    functional.silu: "swish",
    functional.hardswish: "hardswish",
    torch.sigmoid: "logistic",
    torch.tanh: "tanh",
    operator.add: ADD,
    operator.iadd: ADD,
}


def _meaning(module: nn.Module) -> str | None:
    meaning = _MODULES.get(_layers.full_name(type(module)))
    return "gelu_tanh" if vars(module).get("approximate") == "tanh" else meaning


def _is_silent(module: nn.Module) -> bool:
    """Whether nobody would notice that it was not called."""
    return not (
        module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    )


@dataclasses.dataclass(frozen=True)
class Step:
    meaning: str
    # A child's name, or a function.
    target: str | Callable[..., Any]
    keywords: dict[str, Any]


@dataclasses.dataclass
class Chain:
    head: str
    steps: list[Step]

    def __post_init__(self) -> None:
        meanings = (step.meaning for step in self.steps)
        self.post_ops = " ".join(
            each for each in meanings if each not in (NORM, NOTHING)
        )

    def run(self, owner: nn.Module, x: Any, addend: Any = None) -> Any:
        children = owner._modules
        y = self._fused(children, x, addend)
        if y is not None:
            return y
        y = children[self.head](x)
        for step in self.steps:
            call = (
                children[step.target] if isinstance(step.target, str) else step.target
            )
            y = call(y, addend) if step.meaning == ADD else call(y, **step.keywords)
        return y

    def _fused(self, children: dict[str, nn.Module], x: Any, addend: Any) -> Any:
        head, norm = children[self.head], None
        if (
            hooks._global_forward_hooks
            or hooks._global_forward_pre_hooks
            or not _is_silent(head)
        ):
            return None
        for step in self.steps:
            if not isinstance(step.target, str):
                continue
            child = children[step.target]
            if not _is_silent(child) or _meaning(child) != step.meaning:
                return None
            if child.training and (
                step.meaning == NORM or isinstance(child, nn.Dropout)
            ):
                return None
            if step.meaning == NORM:
                norm = child
        roles = roles_of(head)
        if _layers.linear in roles:
            return _layers.run_linear(head, x, addend, self.post_ops)
        if _layers.convolution in roles and (
            norm is None or norm.running_mean is not None
        ):
            return _layers.run_convolution(head, x, addend, self.post_ops, norm)
        return None


def _step(node: fx.Node, value: fx.Node, module: nn.Module) -> Step | None:
    """What `node` does to `value`, if an op can do it."""
    keywords, meaning = dict(node.kwargs), None
    if node.op == "call_module" and node.args == (value,) and not keywords:
        meaning = _meaning(module._modules[node.target])
    elif node.op == "call_function" and (meaning := _FUNCTIONS.get(node.target)) == ADD:
        first, second = node.args
        # `other += value` changes a tensor that is not the chain's.
        changes_other = node.target is operator.iadd and first is not value
        if (
            changes_other
            or first is second
            or not all(isinstance(each, fx.Node) for each in node.args)
        ):
            return None
    elif (
        node.args != (value,)
        or set(keywords) - {"inplace", "approximate"}
        or any(isinstance(each, fx.Node) for each in keywords.values())
    ):
        return None
    elif keywords.get("approximate") == "tanh":
        meaning = "gelu_tanh"
    return Step(meaning, node.target, keywords) if meaning else None


def _may_wait(head: fx.Node, until: fx.Node, chain: list[fx.Node]) -> bool:
    """Whether nothing can change the head's input before `until`."""
    source = head.args[0]
    if source.meta.get("fused") and len(source.users) == 1:
        return True
    node = head
    while node in chain:
        node = node.next
    return node is until


def _fuse(graph: fx.Graph, module: nn.Module) -> list[Chain]:
    """Puts a call of Chain.run() in place of each chain, from an added first input."""
    chains: list[Chain] = []
    with graph.inserting_before(next(iter(graph.nodes))):
        all_chains, owner = graph.placeholder("chains"), graph.placeholder("owner")
    for head in [node for node in graph.nodes if node.op == "call_module"]:
        roles = roles_of(module._modules[head.target])
        is_image = _layers.convolution in roles
        if not (is_image or _layers.linear in roles) or head.kwargs:
            continue
        if len(head.args) != 1 or not isinstance(head.args[0], fx.Node):
            continue
        nodes, place, addend = [head], head, None
        steps: list[Step] = []
        while len(nodes[-1].users) == 1:
            node = next(iter(nodes[-1].users))
            step = _step(node, nodes[-1], module)
            done = {each.meaning for each in steps} - {NOTHING}
            if step is None or (step.meaning == NORM and (done or not is_image)):
                break
            if step.meaning == ADD:
                if ADD in done or not _may_wait(head, node, nodes):
                    break
                place, addend = node, node.args[node.args[0] is nodes[-1]]
            nodes.append(node)
            steps.append(step)
        if all(step.meaning == NOTHING for step in steps):
            continue
        with graph.inserting_before(place):
            chain = graph.call_function(operator.getitem, (all_chains, len(chains)))
            call = graph.call_method("run", (chain, owner, head.args[0], addend))
        call.meta["fused"] = True
        nodes[-1].replace_all_uses_with(call)
        for node in reversed(nodes):
            graph.erase_node(node)
        chains.append(Chain(head.target, steps))
    return chains


class Program:
    """A module's forward() with its chains fused."""

    def __init__(self, module: nn.Module, forward: Forward) -> None:
        self.trace = Trace(module, forward)
        self.chains = [] if self.trace.failure else _fuse(self.trace.graph, module)
        if self.chains:
            code = self.trace.graph.python_code("self")
            exec(code.src, code.globals)  # noqa: S102
            self.forward = code.globals["forward"]


def has_chains(module: nn.Module) -> bool:
    return any(map(roles_of, module.children())) and bool(
        Program(module, type(module).forward).chains
    )


def fused(original: Forward) -> Forward:
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        state = self._primcache
        # A compiler fuses for itself, and gradients need each step.
        if state is None or kwargs or is_compiling() or torch.is_grad_enabled():
            return original(self, *args, **kwargs)
        program = state.program
        if program is None or not program.trace.holds_for(self):
            program = state.program = Program(self, original)
        if (
            program.chains
            and len(args) == program.trace.inputs
            and all(type(x) is Tensor for x in args)
        ):
            return program.forward(self, program.chains, self, *args)
        return original(self, *args)

    return forward
