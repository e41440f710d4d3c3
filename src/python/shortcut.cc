// The usual call of a linear layer in PyTorch, with as little Python as can be.
// For a small layer, the Python around the op would cost several times the op.

#include <algorithm>
#include <vector>

#include "nanobind/stl/vector.h"
#include "primcache/ops.h"
#include "primcache/weights.h"
#include "python/array.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "python/stamp.h"

namespace primcache::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// What is the same for every layer.
struct Torch {
  // The plain sorts of tensor. The first is torch.Tensor.
  std::vector<nb::object> types;
  // Functions that each return something true if PyTorch must see the call.
  std::vector<nb::object> obstacles;
  // A function to call before an op, and Tensor.new_empty.
  nb::object prepare;
  nb::object new_empty;
};

class Shortcut {
 public:
  // `op` has no post-op with an operand. `weights` and `scales` are made from
  // `weight`.
  Shortcut(nb::object torch, nb::object context, nb::handle op,
           nb::handle weight, const Weights& weights, nb::handle scales)
      : kept_{std::move(torch), std::move(context), nb::borrow(scales)},
        torch_(nb::cast<const Torch&>(kept_[0])),
        context_(nb::cast<Context&>(kept_[1])),
        weights_(weights) {
    stamp_.Add(weight);
    for (const auto& [algorithm, alpha, beta] : AttributesOf(op).post_ops)
      options_.post_ops.push_back({algorithm, alpha, beta});
    if (scales.is_none()) return;
    options_.dynamic_int8 = true;
    options_.quantization.weights_scale = Array(scales, "scales").tensor();
  }

  // None unless the call is a usual one. The long way then runs it, or says why
  // it cannot.
  nb::object Run(nb::handle x, nb::handle weight, nb::handle bias) const try {
    if (!x.type().is(torch_.types[0]) || !IsPlain(weight) ||
        !(bias.is_none() || IsPlain(bias)))
      return nb::none();
    for (const nb::object& obstacle : torch_.obstacles) {
      if (PyObject_IsTrue(obstacle().ptr()) != 0) return nb::none();
    }
    Stamp now;
    now.Add(weight);
    const Array src(x, "x");
    const TensorDesc& desc = src.tensor().desc();
    if (now != stamp_ || desc.type != DataType::kF32 || desc.dims.size() < 2 ||
        desc.layout != Layout())
      return nb::none();
    LinearOptions options = options_;
    if (!bias.is_none()) {
      options.bias = Array(bias, "bias").tensor();
      if (options.bias.desc().type != DataType::kF32) return nb::none();
    }
    nb::object y = NewResult(x, desc.dims);
    const Array dst(y, "y", /*written=*/true);
    torch_.prepare();
    const nb::gil_scoped_release others_may_run;
    Must(Matmul(context_, src.tensor(), weights_, dst.tensor(), options));
    return y;
  } catch (const absl::BadStatusOrAccess&) {
    return nb::none();
  }

 private:
  bool IsPlain(nb::handle tensor) const {
    return std::ranges::any_of(torch_.types, [&](const nb::object& type) {
      return tensor.type().is(type);
    });
  }

  // PyTorch reads sizes faster as arguments of their own than in a tuple.
  nb::object NewResult(nb::handle x, const Dims& dims) const {
    const auto arguments = nb::steal(PyTuple_New(dims.size() + 1));
    PyTuple_SetItem(arguments.ptr(), 0, x.inc_ref().ptr());
    for (int i = 1; i <= dims.size(); ++i) {
      PyTuple_SetItem(
          arguments.ptr(), i,
          PyLong_FromLongLong(i < dims.size() ? dims[i - 1]
                                              : weights_.desc().dims[1]));
    }
    auto made =
        nb::steal(PyObject_CallObject(torch_.new_empty.ptr(), arguments.ptr()));
    if (!made.is_valid()) throw nb::python_error();
    return made;
  }

  const nb::object kept_[3];
  const Torch& torch_;
  Context& context_;
  const Weights weights_;
  Stamp stamp_;
  LinearOptions options_;
};

}  // namespace

void BindShortcut(nb::module_& module) {
  using Objects = std::vector<nb::object>;
  nb::class_<Torch>(module, "Torch")
      .def(nb::init<Objects, Objects, nb::object, nb::object>());
  nb::class_<Shortcut>(module, "Shortcut", nb::is_weak_referenceable())
      .def(nb::init<nb::object, nb::object, nb::handle, nb::handle,
                    const Weights&, nb::handle>(),
           "torch"_a, "context"_a, "op"_a, "weight"_a, "weights"_a,
           "scales"_a.none())
      .def("run", &Shortcut::Run, "x"_a.none(), "weight"_a.none(),
           "bias"_a.none());
}

}  // namespace primcache::python
