import dataclasses

from torch import nn

from . import _fusion, _kernels, _layers, _scope
from ._adopt import roles_of, state_of


@dataclasses.dataclass(frozen=True)
class Layer:
    name: str
    kind: str
    taken: bool
    # What is fused into it, or why it is not taken, or why calls ran in PyTorch.
    note: str
    # How many of its calls have run on primcache.
    calls: int = 0


class Explanation(list[Layer]):
    """The layers of a model. Print it for a table."""

    def __str__(self) -> str:
        rows = [("layer", "kind", "runs on", "calls", "note")] + [
            (
                layer.name or "(the model)",
                layer.kind,
                "primcache" if layer.taken else "PyTorch",
                str(layer.calls) if layer.taken else "",
                layer.note,
            )
            for layer in self
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join(
            "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows
        )

    __repr__ = __str__


def _fusions(model: nn.Module) -> tuple[dict[nn.Module, str], set[nn.Module]]:
    """A note for each layer that is fused, and those of them that follow another."""
    notes, followers = {}, set()
    for module in model.modules():
        if _fusion.fused not in roles_of(module):
            continue
        original = type(module).__mro__[1].forward  # type: ignore[attr-defined]
        for chain in _fusion.Program(module, original).chains:
            steps = [step for step in chain.steps if step.meaning != _fusion.NOTHING]
            notes[module._modules[chain.head]] = "with " + ", ".join(
                step.meaning for step in steps
            )
            for step in steps:
                if isinstance(step.target, str):
                    followers.add(module._modules[step.target])
                    notes[module._modules[step.target]] = f"fused into {chain.head}"
    return notes, followers


def explain(model: nn.Module) -> Explanation:
    """Says which layers run on primcache, and why the others do not.

    Once the model has run, it also counts the calls that went to PyTorch after all.
    """
    notes, followers = _fusions(model)
    layers = Explanation()
    for name, module in model.named_modules():
        kind, state = type(module).__name__, state_of(module)
        roles = set(roles_of(module))
        parameters = list(module.parameters(recurse=False))
        if module in followers:
            layers.append(Layer(name, kind, True, notes[module]))
        elif state and (
            roles - {_fusion.fused, _scope.scoped}
            or state.calls + state.declined
            or _scope.is_attention(module)
        ):
            obstacle = _kernels.obstacle([each.detach() for each in parameters])
            remarks = [obstacle or notes.get(module, "")]
            if state.declined:
                remarks.append(f"{state.declined} calls ran in PyTorch: {state.reason}")
            elif _scope.scoped in roles and not state.calls:
                remarks.append("if it calls scaled_dot_product_attention")
            note = "; ".join(filter(None, remarks))
            layers.append(Layer(name, kind, not obstacle, note, state.calls))
        elif parameters or nn.utils.parametrize.is_parametrized(module):
            why = _layers.judge(module)
            layers.append(
                Layer(
                    name,
                    kind,
                    False,
                    why if isinstance(why, str) else "it has not been optimized",
                )
            )
    return layers
