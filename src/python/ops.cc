// Ops and registered weights.

#include "primcache/ops.h"

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/vector.h"
#include "primcache/execute.h"
#include "primcache/warm_up.h"
#include "primcache/weights.h"
#include "python/array.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "python/gil.h"

namespace primcache::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using Sizes = std::vector<int64_t>;
// An algorithm, and as many of its alpha and beta as are given.
using Function = std::tuple<std::string, std::vector<float>>;

template <typename Enum>
Enum Named(std::string_view name, std::string_view what) {
  const std::optional<Enum> value = FromName<Enum>(name);
  if (!value) Refuse("there is no ", what, " named '", name, "'");
  return *value;
}

PostOpDesc DescOf(const Function& function) {
  const auto& [name, numbers] = function;
  PostOpDesc desc = PostOp(Named<Algorithm>(name, "algorithm")).desc();
  if (numbers.size() > 2) Refuse(name, " takes at most an alpha and a beta");
  if (!numbers.empty()) desc.alpha = numbers[0];
  if (numbers.size() > 1) desc.beta = numbers[1];
  return desc;
}

// An op without its tensors. Immutable. Each method takes an array for each of
// `args`, or None to leave it out.
struct Op {
  struct Call {
    Signature op;
    absl::InlinedVector<Array, 6> arrays = {};
    absl::InlinedVector<Buffer, 6> buffers = {};
  };

  Call With(const nb::args& given) const {
    if (given.size() != args.size())
      Refuse("the op takes ", args.size(), " arrays");
    Call call = {attributes};
    call.op.operands.reserve(args.size());
    for (size_t i = 0; i < args.size(); ++i) {
      const nb::handle object = given[i];
      if (object.is_none()) continue;
      const bool registered = nb::isinstance<Weights>(object);
      const ConstTensor& tensor =
          registered
              ? static_cast<const ConstTensor&>(
                    nb::cast<const Weights&>(object))
              : call.arrays
                    .emplace_back(object, Name(args[i]), IsOutput(args[i]))
                    .tensor();
      call.op.operands.push_back({args[i], tensor.desc(), registered});
      call.buffers.push_back(tensor.buffer());
    }
    return call;
  }

  void Run(Context& context, const nb::args& given) const {
    const Call call = With(given);
    const WithoutGil others_may_run;
    Must(Execute(context, call.op, call.buffers));
  }

  // Compiles what it needs at any size, and packs its weights.
  void Warm(Context& context, const nb::args& given) const {
    Manifest manifest;
    manifest.Add(With(given).op);
    WarmOptions options = {.compilers = 1};
    for (const nb::handle object : given) {
      if (nb::isinstance<Weights>(object))
        options.weights.push_back(nb::cast<const Weights&>(object));
    }
    const WithoutGil others_may_run;
    Must(WarmUp(context, manifest, std::move(options))
             .Wait()
             .value()
             .first_failure);
  }

  Sizes Shape(const nb::args& given) const {
    const Dims dims = ResultDims(With(given).op).value();
    return {dims.begin(), dims.end()};
  }

  Signature attributes;
  std::vector<Arg> args;
};

void MakeOp(Op* op, std::string_view kind, const std::vector<std::string>& args,
            const std::vector<Function>& post_ops, const Function& function,
            float epsilon, int64_t axis, int64_t groups, const Sizes& kernel,
            const Sizes& strides, const Sizes& dilations,
            const Sizes& pad_begin, const Sizes& pad_end,
            const std::vector<float>& scales, std::string_view activation,
            std::string_view direction, std::string_view math) {
  const PostOpDesc own = DescOf(function);
  Op made = {{.kind = Named<OpKind>(kind, "op"),
              .algorithm = own.algorithm,
              .alpha = own.alpha,
              .beta = own.beta,
              .epsilon = epsilon,
              .axis = axis,
              .groups = groups,
              .kernel = kernel,
              .strides = strides,
              .dilations = dilations,
              .pad_begin = pad_begin,
              .pad_end = pad_end,
              .scales = scales,
              .activation = Named<Algorithm>(activation, "activation"),
              .direction = Named<Direction>(direction, "direction"),
              .math = Named<MathMode>(math, "math mode")},
             {}};
  for (const Function& step : post_ops)
    made.attributes.post_ops.push_back(DescOf(step));
  for (const std::string& arg : args)
    made.args.push_back(Named<Arg>(arg, "operand"));
  new (op) Op(std::move(made));
}

// The library may let go of it on any thread.
std::shared_ptr<const Array> Hold(nb::handle values) {
  return {new Array(values, "weights"),
          [](const Array* array) { WithGil([array] { delete array; }); }};
}

void MakeWeights(Weights* weights, nb::handle values, std::string_view hold) {
  const std::shared_ptr<const Array> array = Hold(values);
  new (weights) Weights(
      hold == "until_packed"
          ? Weights::HandOver(array->tensor(), array)
          : Weights(array->tensor(), hold == "never" ? nullptr : array));
}

// The dims, the type, and whether the layout is channels-last.
nb::tuple DescribeArray(nb::handle object, std::string_view name) {
  const TensorDesc desc = nb::isinstance<Weights>(object)
                              ? nb::cast<const Weights&>(object).desc()
                              : Array(object, name).tensor().desc();
  return nb::make_tuple(
      Sizes(desc.dims.begin(), desc.dims.end()), Name(desc.type),
      desc.dims.size() > 2 && desc.layout.kind() == Layout::Kind::kStrided &&
          desc.layout.strides()[1] == 1);
}

}  // namespace

void BindOps(nb::module_& module) {
  nb::class_<Op>(module, "Op")
      .def("__init__", MakeOp, "kind"_a, "args"_a, "post_ops"_a = nb::tuple(),
           "function"_a = Function("none", {}), "epsilon"_a = 0.0F,
           "axis"_a = 0, "groups"_a = 1, "kernel"_a = Sizes(),
           "strides"_a = Sizes(), "dilations"_a = Sizes(),
           "pad_begin"_a = Sizes(), "pad_end"_a = Sizes(),
           "scales"_a = nb::tuple(), "activation"_a = "none",
           "direction"_a = Name(Direction::kForward),
           "math"_a = Name(MathMode::kDefault))
      .def("run", &Op::Run)
      .def("warm", &Op::Warm)
      .def("shape", &Op::Shape);
  nb::class_<Weights>(module, "Weights")
      .def("__init__", MakeWeights)
      .def("int8_error", &Weights::Int8Error,
           "If dynamic_int8 has left these weights in float, the error that it "
           "would have made, or else 0.")
      .def("_read",
           [](const Weights& weights, nb::handle values) {
             const Array array(values, "values", /*written=*/true);
             const WithoutGil others_may_run;
             Must(weights.Read(array.tensor()));
           })
      .def("_update", [](const Weights& weights, nb::handle values) {
        const std::shared_ptr<const Array> array = Hold(values);
        const WithoutGil others_may_run;
        Must(weights.Update(array->tensor(), array));
      });
  module.def("describe", DescribeArray, "array"_a.none(), "name"_a);
  module.def("quantize_weights", [](nb::handle weights, int output_dim,
                                    nb::handle values, nb::handle scales) {
    const Array arrays[] = {{weights, "weights"},
                            {values, "values", /*written=*/true},
                            {scales, "scales", /*written=*/true}};
    const WithoutGil others_may_run;
    Must(QuantizeWeights(arrays[0].tensor(), output_dim, arrays[1].tensor(),
                         arrays[2].tensor()));
  });
}

}  // namespace primcache::python
