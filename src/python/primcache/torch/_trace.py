"""Records a module's own forward() as a graph, without touching the module.

The function runs with stand-ins for the module, its children and its globals. It can call
children and torch's functions, and read plain attributes. Anything else makes the trace
fail, so the graph never lacks an effect or a branch that depends on something unseen.
"""

import builtins
import dis
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx, nn

_PLAIN = (bool, int, float, str, type(None))
_BUILTINS = {
    name: getattr(builtins, name)
    for name in ("enumerate", "getattr", "len", "range", "tuple", "zip")
}


class Untraceable(Exception):
    pass


class _Value(fx.Proxy):  # type: ignore[misc]
    """fx would record `a += b` as `a + b`, and would drop `a.data = b`."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("node", "tracer"):
            raise Untraceable(f"it sets a tensor's {name}")
        super().__setattr__(name, value)


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: self.tracer.create_proxy(
        "call_function", function, (self, other), {}
    )


for (
    _name
) in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(_Value, f"__i{_name}__", _in_place(getattr(operator, f"i{_name}")))


class _Tracer(fx.proxy.GraphAppendingTracer):  # type: ignore[misc]
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Value(node, self)


class _Unknown:
    """What may be held or called, but not looked into."""

    def __init__(self, name: str, call: Callable[..., Any] | None = None) -> None:
        vars(self).update(_name=name, _call=call)

    def _refuse(self, *_: Any) -> Any:
        raise Untraceable(f"it depends on {self._name}")

    __bool__ = __eq__ = __setattr__ = __len__ = __iter__ = __getitem__ = _refuse

    def __getattr__(self, name: str) -> Any:
        return self._refuse()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._call or self._refuse)(*args, **kwargs)


class _Namespace(_Unknown):
    def __getattr__(self, name: str) -> Any:
        return self._call(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._refuse()


class _Sequence(_Namespace):
    def __iter__(self) -> Iterator[Any]:
        return (self._call(name) for name in self._call("_names"))


class Trace:
    """The graph, and what must still be true of the module for it to hold."""

    def __init__(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        self.graph = fx.Graph()
        self._children = dict(module._modules)
        self._read: dict[str, Any] = {}
        self.inputs = 0
        self.failure = ""
        try:
            self._record(module, forward)
        except Exception as error:  # noqa: BLE001
            # Whatever the reason, the module's own forward() still works.
            self.failure = str(error).partition("\n")[0]

    def holds_for(self, module: nn.Module) -> bool:
        return module._modules == self._children and all(
            (now := getattr(module, name, _PLAIN)) is was
            or (type(now) in _PLAIN and now == was)
            for name, was in self._read.items()
        )

    def _record(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        tracer = _Tracer(self.graph)

        def recorded(kind: str, target: Any) -> _Unknown:
            def call(*args: Any, **kwargs: Any) -> Any:
                return tracer.create_proxy(kind, target, args, kwargs)

            return _Unknown(getattr(target, "__name__", target), call)

        def outside(name: str, value: Any) -> Any:
            if (
                isinstance(value, types.ModuleType)
                and value.__name__.partition(".")[0] == "torch"
            ):
                return _Namespace(
                    name, lambda member: outside(member, getattr(value, member))
                )
            if value is torch.jit.is_scripting:
                return _Unknown(name, value)
            is_function = isinstance(
                value, (types.FunctionType, types.BuiltinFunctionType)
            )
            if is_function and (value.__module__ or "").partition(".")[0] == "torch":
                return recorded("call_function", value)
            return _Unknown(name)

        def enclosed(function: Any) -> Callable[..., Any]:
            if function.__closure__:
                raise Untraceable(f"{function.__name__}() is wrapped, or calls super()")
            if any(
                step.opname == "STORE_GLOBAL" for step in dis.get_instructions(function)
            ):
                raise Untraceable("it sets a global variable")
            names = {
                name: outside(name, function.__globals__[name])
                for name in function.__code__.co_names
                if name in function.__globals__
            }
            # A stand-in could not refuse `is None`, so other globals are left undefined.
            names = {name: value for name, value in names.items() if value._call}
            names["__builtins__"] = _BUILTINS
            copy = types.FunctionType(
                function.__code__, names, None, function.__defaults__
            )
            copy.__kwdefaults__ = function.__kwdefaults__
            return copy

        def member(name: str) -> Any:
            if name == "_names":
                return list(self._children)
            if self._children.get(name) is not None:
                return recorded("call_module", name)
            method = getattr(type(module), name, None)
            if isinstance(method, types.FunctionType) and name not in vars(module):
                return types.MethodType(enclosed(method), stand_in)
            value = self._read[name] = getattr(module, name, _PLAIN)
            if value is _PLAIN:
                raise AttributeError(name)
            return value if type(value) in _PLAIN else outside(f"self.{name}", value)

        is_sequence = getattr(type(module), "__iter__", None) is nn.Sequential.__iter__
        stand_in = (_Sequence if is_sequence else _Namespace)("self", member)
        self.inputs = forward.__code__.co_argcount - len(forward.__defaults__ or ()) - 1
        values = [
            tracer.proxy(self.graph.placeholder(f"x{i}")) for i in range(self.inputs)
        ]
        self.graph.output(tracer.create_arg(enclosed(forward)(stand_in, *values)))
