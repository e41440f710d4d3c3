"""Which layers are taken, and how each one's call becomes an op."""

import weakref
from collections.abc import Hashable
from contextlib import suppress
from types import BuiltinFunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch._C._profiler import _RecordFunctionFast
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.nn import functional

from .. import Error
from . import _graph, _hand_over, _kernels, _watch
from ._forward import Forward, name_of
from ._kernels import NOTHING, After, Settings, obstacle, unfit

_COMPUTED = (
    "its parameters are computed for each call, as by pruning or a parametrization"
)
_GETATTR = nn.Module.__getattr__
_SMALL = "PyTorch is faster at a small 1x1 convolution"
# From this many products on, packed weights repay our Python, even where PyTorch's
# GEMM is good. `compare.py torch_models:mobilenetv3` shows the effect.
_SMALL_PRODUCTS = 2**24
# With so few on one side, the products do not repay turning or copying the planes.
_FEW_PLANES = 24
# With more inputs than this and several threads, PyTorch compiles for each size.
_GEMM_INPUTS = 20480
_READ = "PyTorch reads its weights too, so they are in memory twice"
_PATCHED = "a function that it calls has been replaced"


class Layer(Forward):
    # The forward() methods that it imitates, and the name of its op.
    imitates: tuple[str, ...]
    op: str

    def __init__(self, module: nn.Module, settings: Settings) -> None:
        self.calls = 0
        # How many calls ran in PyTorch, by their reasons.
        self.declined: dict[str, int] = {}
        # What the latest call used for each of its weights.
        self.entries: list[weakref.ref[_watch.Entry] | None] = []
        super().__init__(module, settings)

    @classmethod
    def knows(cls, kind: Any) -> bool:
        return name_of(kind.forward) in cls.imitates

    def compute(
        self,
        module: Any,
        find: _kernels.Find,
        x: Any,
        rest: Any,
        after: After,
        warm: bool,
    ) -> Any:
        """Raises an Error to leave the call to PyTorch."""
        raise NotImplementedError

    def example(self, module: Any) -> Tensor:
        raise NotImplementedError

    def in_graph(self, module: Any, x: Tensor) -> Any:
        return NotImplemented

    def parameters(self, module: Any, *names: str) -> list[Any]:
        attributes = module.__dict__
        found = attributes["_parameters"]
        # torch.export has a __getattr__ of its own.
        patched = not is_compiling() and self.kind.__getattr__ is not _GETATTR
        for name in names:
            if name not in found or name in attributes or patched:
                raise Error(_COMPUTED)
        return [found[name] for name in names]

    def attempt(
        self,
        module: Any,
        x: Any,
        rest: Any = (),
        after: After = NOTHING,
        warm: bool = False,
    ) -> Any:
        if marking := self.settings.marking:
            marking.wait(0.1)
        used: list[Any] = []

        def find(weight: Tensor, view: _watch.View, option: Hashable) -> Any:
            if type(weight) is _hand_over.HandedOver:
                return weight.weights(view, option)
            entry = _watch.entry_of(self.settings, weight, view, option)
            used.append(entry and weakref.ref(entry))
            return entry and entry.weights

        try:
            with _RecordFunctionFast(self.op):
                result = self.compute(module, find, x, rest, after, warm)
        finally:
            # A parameter that was replaced may live on elsewhere, but its packed copy goes.
            if used and used != self.entries:
                for old in self.entries:
                    if old not in used and old and (entry := old()):
                        entry.weights = None
                self.entries = used
        self.calls += not warm
        return result

    def run(self, module: Any, x: Any, *rest: Any) -> Any:
        if is_compiling():
            watched = is_dynamo_compiling() and torch._C._len_torch_function_stack()
            exports = not is_dynamo_compiling() and torch.onnx.is_in_onnx_export()
            if (
                rest
                or watched
                or exports
                or not isinstance(x, Tensor)
                or torch.is_autocast_enabled("cpu")
            ):
                return NotImplemented
            try:
                return self.in_graph(module, x)
            except Error:
                return NotImplemented
        try:
            return self.attempt(module, x, rest)
        except Error as error:
            return self.decline(str(error).partition(" (")[0])

    def decline(self, reason: str) -> Any:
        if reason in self.declined or len(self.declined) < 16:
            self.declined[reason] = self.declined.get(reason, 0) + 1
        return NotImplemented

    def give_way(self, module: Any) -> None:
        weight = module._parameters.get("weight")
        if type(weight) is nn.Parameter and weight.dtype is torch.bfloat16:
            _watch.unmark([weight])

    def obstacle(self) -> str:
        """Why it cannot be taken even without gradients, if it cannot."""
        with torch.no_grad():
            return obstacle(*self.__self__._parameters.values())

    def remark(self) -> str:
        """Says so if its weights are not packed, or int8 has left it in float."""
        parameters = self.__self__._parameters
        for parameter in filter(_watch.is_plain, list(parameters.values())):
            if parameter.dim() > 1 and (why := _watch.why_unwatched(parameter)):
                return why
        held = getattr(parameters.get("weight"), "_held", None)
        holders = [each and each() for each in self.entries] or [held]
        weights = getattr(holders[0], "weights", None)
        if weights and (error := weights.int8_error()):
            return f"stays in float, as int8 would err by {error:.1%} of its results' spread"
        return _READ if held and held.values is not None else ""

    def prepare(self, hand_over: bool) -> None:
        """Packs the weights and compiles for every size."""
        module = self.__self__
        if self.obstacle():
            return
        with torch.no_grad(), suppress(Error):
            x = self.example(module)
            if hand_over:
                self.hand_over(module)
            self.attempt(module, x, warm=True)

    def hand_over(self, module: Any) -> None:
        pass


def _require(x: Any, *tensors: Any) -> None:
    reason = (
        obstacle(x, *tensors)
        if x is not None and tensors[0] is not None
        else "a tensor is None"
    )
    if reason:
        raise Error(reason)


def _is_builtin(function: Any, name: str) -> bool:
    return type(function) is BuiltinFunctionType and function.__name__ == name


class Linear(Layer):
    imitates = (
        "torch.nn.modules.linear.Linear.forward",
        "timm.layers.linear.Linear.forward",
    )
    op = "primcache::linear"
    transposed = False

    def arguments(self, module: Any, x: Any) -> tuple[Any, ...]:
        if functional.linear is not torch._C._nn.linear:
            raise Error(_PATCHED)
        return x, *self.parameters(module, "weight", "bias"), self.transposed

    def compute(
        self,
        module: Any,
        find: _kernels.Find,
        x: Any,
        rest: Any,
        after: After,
        warm: bool,
    ) -> Any:
        arguments = self.arguments(module, x)
        _require(*arguments[:3], *rest)
        if rest:
            raise Error("it was given too many arguments")
        return _kernels.linear(self.settings, find, *arguments, after, warm)  # type: ignore[call-arg]

    def in_graph(self, module: Any, x: Tensor) -> Any:
        arguments = self.arguments(module, x)
        return (
            NotImplemented
            if unfit(*arguments[:3])
            else _graph.linear(*arguments, self.settings.number)
        )

    def example(self, module: Any) -> Tensor:
        weight: Tensor = self.parameters(module, "weight")[0]
        return torch.empty(2, weight.shape[self.transposed - 1], dtype=weight.dtype)

    def hand_over(self, module: Any) -> None:
        _hand_over.give(module, _kernels._matrix, self.transposed)


class TransposedLinear(Linear):
    imitates = ("transformers.pytorch_utils.Conv1D.forward",)  # type: ignore[assignment]
    transposed = True

    def arguments(self, module: Any, x: Any) -> tuple[Any, ...]:
        if not _is_builtin(torch.addmm, "addmm"):
            raise Error(_PATCHED)
        weight, bias = self.parameters(module, "weight", "bias")
        if type(x) is Tensor and (bias is None or weight.shape[-1] != module.nf):
            raise Error("its parameters do not fit it")
        return x, weight, bias, True


class Convolution(Layer):
    imitates = tuple(
        f"torch.nn.modules.conv.Conv{way}{dims}d.forward"
        for way in ("", "Transpose")
        for dims in (1, 2, 3)
    )
    op = "primcache::convolution"

    def __init__(self, module: nn.Module, settings: Settings) -> None:
        kind = type(module)
        name = name_of(kind.forward).removesuffix("forward")
        self.transposed = "Transpose" in name
        self.dims = int(name[-3]) if self.knows(kind) else 0
        self.function = f"conv{'_transpose' * self.transposed}{self.dims}d"
        self.builtin = getattr(torch._C._VariableFunctions, self.function, None)
        self.helper_name = "_output_padding" if self.transposed else "_conv_forward"
        helper = getattr(kind, self.helper_name, None)
        expected = (
            "torch.nn.modules.conv._ConvTransposeNd." if self.transposed else name
        )
        self.helper = helper if name_of(helper) == expected + self.helper_name else None
        narrow = settings.int8 or settings.math == "bf16"
        self.may_be_small = self.dims < 3 and not (self.transposed or narrow)
        self.one_tap = (1,) * self.dims
        super().__init__(module, settings)

    def run(self, module: Any, x: Any, *rest: Any) -> Any:
        """PyTorch runs a small 1x1 convolution as one GEMM, with no compile and less Python."""
        if self.may_be_small and type(x) is Tensor and not is_compiling():
            weight = module._parameters.get("weight")
            if (
                type(weight) is nn.Parameter
                and weight.dtype is x.dtype is torch.float32
                and not obstacle()
            ):
                size, shape = x.numel(), weight.shape
                if (
                    shape[2:] == self.one_tap == module.stride
                    and module.groups == 1
                    and (
                        size * shape[0] < _SMALL_PRODUCTS
                        or (min(shape[:2]) <= _FEW_PLANES and x.is_contiguous())
                    )
                    and (size <= _GEMM_INPUTS or torch.get_num_threads() == 1)
                    and x.shape[:1] == (1,)
                ):
                    return self.decline(_SMALL)
        return super().run(module, x, *rest)

    def arguments(
        self, module: Any, x: Any, output_size: Any = None
    ) -> tuple[Any, ...]:
        if (
            getattr(self.kind, self.helper_name) is not self.helper
            or self.helper_name in module.__dict__
            or getattr(functional, self.function) is not self.builtin
        ):
            raise Error(_PATCHED)
        weight, bias = self.parameters(module, "weight", "bias")
        if module.padding_mode != "zeros" or output_size is not None:
            raise Error("it does not pad with zeros, or is given an output size")
        stride, padding, dilation = module.stride, module.padding, module.dilation
        more = module.output_padding if self.transposed else (0,) * self.dims
        if (
            padding in ("same", "valid")
            and not self.transposed
            and type(dilation) is tuple
        ):
            reach = [
                step * (taps - 1) * (padding == "same")
                for step, taps in zip(dilation, weight.shape[2:])
            ]
            if any(each % 2 for each in reach) or (
                padding == "same" and stride != (1,) * self.dims
            ):
                raise Error("it pads one side more than the other")
            padding = [each // 2 for each in reach]
        for sizes in stride, padding, dilation, more:
            if not isinstance(sizes, (tuple, list)) or len(sizes) != self.dims:
                raise Error(
                    "its stride, dilation or padding is not one number for each dim"
                )
        return (
            x,
            weight,
            bias,
            stride,
            padding,
            dilation,
            self.transposed,
            more,
            module.groups,
        )

    def compute(
        self,
        module: Any,
        find: _kernels.Find,
        x: Any,
        rest: Any,
        after: After,
        warm: bool,
    ) -> Any:
        if len(rest) > self.transposed:
            raise Error("it was given too many arguments")
        arguments = self.arguments(module, x, *rest)
        _require(*arguments[:3])
        if arguments[1].dim() != self.dims + 2:
            raise Error("its weights have the wrong number of dims")
        return _kernels.convolution(self.settings, find, *arguments, after, warm)  # type: ignore[call-arg]

    def in_graph(self, module: Any, x: Tensor) -> Any:
        arguments = self.arguments(module, x)
        if unfit(*arguments[:3]) or x.dim() != self.dims + 2:
            return NotImplemented
        return _graph.convolution(*arguments, self.settings.number)

    def example(self, module: Any) -> Tensor:
        _, weight, _, _, padding, dilation, _, _, groups = self.arguments(module, None)
        channels = weight.shape[0] if self.transposed else weight.shape[1] * groups
        sizes = [
            step * taps + 2 * pad
            for step, taps, pad in zip(dilation, weight.shape[2:], padding)
        ]
        return torch.empty(1, channels, *sizes, dtype=weight.dtype)

    def hand_over(self, module: Any) -> None:
        _hand_over.give(module, _kernels._filters, self.transposed * module.groups)


class Lstm(Layer):
    imitates = ("torch.nn.modules.rnn.LSTM.forward",)
    op = "primcache::lstm"
    _HELPERS = (
        "check_forward_args",
        "check_input",
        "permute_hidden",
        "_update_flat_weights",
    )

    def give_way(self, module: Any) -> None:
        _watch.unmark([*module._parameters.values()])

    def compute(
        self,
        module: Any,
        find: _kernels.Find,
        x: Any,
        rest: Any,
        after: After,
        warm: bool,
    ) -> Any:
        if not _is_builtin(torch._VF.lstm, "lstm") or not all(
            name_of(getattr(module, name)).startswith("torch.nn.modules.rnn.")
            for name in self._HELPERS
        ):
            raise Error(_PATCHED)
        parameters = self.parameters(module, *module._flat_weights_names)
        first = rest[0] if rest and rest[0] is not None else ()
        if (
            type(first) not in (tuple, list)
            or len(rest) > 1
            or len(first) not in (0, 2)
        ):
            raise Error("its state is not a pair")
        _require(x, *parameters, *first)
        if any(
            each is None or each.dtype is not torch.float32
            for each in (x, *parameters, *first)
        ):
            raise Error("a tensor is not float32")
        if x.dim() != 3 or x.numel() == 0 or x.shape[2] != module.input_size:
            raise Error("the input is not a batch of its size")
        if (
            (module.training and module.dropout > 0)
            or module.proj_size
            or torch.is_autocast_enabled("cpu")
        ):
            raise Error("it has a projection, or dropout or autocast is on")
        x = x.transpose(0, 1) if module.batch_first else x
        ways = 1 + module.bidirectional
        shape = module.num_layers * ways, x.shape[1], module.hidden_size
        states = [
            *(first or [x.new_zeros(shape)] * 2),
            x.new_empty(shape),
            x.new_empty(shape),
        ]
        if any(state.shape != shape for state in states) or len(parameters) != shape[
            0
        ] * (2 + 2 * module.bias):
            raise Error("its state or its parameters do not fit it")
        each = len(parameters) // shape[0]
        for layer in range(module.num_layers):
            y = x.new_empty(x.shape[0], shape[1], ways * shape[2])
            for index, part in enumerate(y.chunk(ways, 2), layer * ways):
                own = parameters[index * each : (index + 1) * each]
                _kernels.lstm(
                    self.settings,
                    find,
                    x,
                    own,
                    index % ways == 1,
                    [state[index] for state in states],
                    part,
                    warm,
                )
            x = y
        return x.transpose(0, 1) if module.batch_first else x, (states[2], states[3])

    def example(self, module: Any) -> Tensor:
        return torch.empty(1, 1, module.input_size)


def judge(module: nn.Module) -> type[Layer] | str:
    """What can stand in for the module's forward(), or why nothing can."""
    kind = type(module)
    for layer in Linear, TransposedLinear, Convolution, Lstm:
        if any(
            f"{base.__module__}.{base.__qualname__}.forward" in layer.imitates
            for base in kind.__mro__
        ):
            break
    else:
        return "primcache does not replace this kind of layer"
    if "forward" in vars(module) or not layer.knows(kind):
        return "it has a forward() of its own"
    if (
        hasattr(kind, "weight")
        or hasattr(kind, "bias")
        or kind.__getattr__ is not nn.Module.__getattr__
    ):
        return _COMPUTED
    if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
        return "it is lazy; run it once first"
    return layer
