// The ops that only rearrange. Most give a view.

#include <algorithm>
#include <numeric>

#include "onnx/mapping.h"

namespace primcache::onnx {
namespace {

// A list of int64 values, which may be known only at run time.
class SizeList {
 public:
  SizeList(const Mapping& node, size_t input) : input_(input) {
    Require(node[input].type == Value::kInt64, "its input ", input,
            " is not int64");
    if (node[input].is_constant) {
      fixed_ = node.Constant<int64_t>(input);
    } else {
      index_ = node.Index(input);
    }
  }

  // For the step's input at the same position.
  int index() const { return index_; }
  Dims In(const Call& call) const {
    if (index_ == kAbsent) return DimsOf(fixed_);
    const Array& list = call[input_];
    return DimsOf({reinterpret_cast<const int64_t*>(list.data),
                   static_cast<size_t>(CountOf(list.dims))});
  }

 private:
  size_t input_;
  int index_ = kAbsent;
  Integers fixed_;
};

void MapReshape(Mapping& node) {
  const SizeList shape(node, 1);
  node.Add(
      {node.Index(0), shape.index()},
      [shape, copies_zeros = node.Integer("allowzero", 0) == 0](Call& call) {
        const Array& src = call[0];
        Dims dims = shape.In(call);
        int open = kAbsent;
        for (int dim = 0; dim < dims.size(); ++dim) {
          if (dims[dim] == 0 && copies_zeros)
            dims[dim] = src.dims[AxisOf(dim, src.rank())];
          if (dims[dim] == -1 && open == kAbsent) dims[open = dim] = 1;
        }
        if (open != kAbsent) {
          // Where both shapes are empty, the other dims must agree.
          const auto nonzero = [](Dims sizes) {
            std::replace(&sizes[0], &sizes[sizes.size()], 0, 1);
            return CountOf(sizes);
          };
          dims[open] = CountOf(dims) > 0 ? CountOf(src.dims) / CountOf(dims)
                                         : nonzero(src.dims) / nonzero(dims);
        }
        return call.Reshaped(src, dims);
      });
}

void MapFlatten(Mapping& node) {
  node.Add({node.Index(0)}, [given = node.Integer("axis", 1)](Call& call) {
    const int rank = call[0].rank();
    const int axis = given == rank ? rank : AxisOf(given, rank);
    const std::span<const int64_t> dims = call[0].dims;
    return call.Reshaped(
        call[0], {CountOf(dims.first(axis)), CountOf(dims.subspan(axis))});
  });
}

void MapSqueeze(Mapping& node) {
  const Integers axes = node.List("axes", 1);
  Require(!axes.empty() || !node.Has(1), "its list of axes is empty");
  node.Add({node.Index(0)}, [axes](Call& call) {
    const Array& src = call[0];
    Dims dims;
    for (int dim = 0; dim < src.rank(); ++dim) {
      const auto names = [&](int64_t axis) {
        return AxisOf(axis, src.rank()) == dim;
      };
      if (axes.empty() ? src.dims[dim] != 1 : std::ranges::none_of(axes, names))
        dims.push_back(src.dims[dim]);
    }
    return call.Reshaped(src, dims);
  });
}

void MapUnsqueeze(Mapping& node) {
  node.Add({node.Index(0)}, [axes = node.List("axes", 1)](Call& call) {
    const int rank = call[0].rank() + static_cast<int>(axes.size());
    Array view = call[0];
    for (int dim = 0; dim < rank; ++dim) {
      if (std::ranges::any_of(
              axes, [&](int64_t axis) { return AxisOf(axis, rank) == dim; }))
        view = view.Expanded(AxisOf(dim, view.rank() + 1));
    }
    Require(view.rank() == rank, "it names an axis twice");
    return view;
  });
}

void MapTranspose(Mapping& node) {
  node.Add({node.Index(0)},
           [given = DimsOf(node.Get("perm", Integers()))](Call& call) {
             Dims reversed = PlainOrder(call[0].rank());
             std::reverse(&reversed[0], &reversed[reversed.size()]);
             return call[0].Permuted(given.empty() ? reversed : given);
           });
}

void MapSlice(Mapping& node) {
  const SizeList starts(node, 1);
  const SizeList ends(node, 2);
  const Dims axes = DimsOf(node.Constant<int64_t>(3));
  const Dims steps = DimsOf(node.Constant<int64_t>(4));
  Require(steps.empty() || std::ranges::min(steps) > 0, "it steps backwards");
  node.Add({node.Index(0), starts.index(), ends.index()}, [=](Call& call) {
    const Dims firsts = starts.In(call);
    const Dims lasts = ends.In(call);
    for (const Dims& list :
         {lasts, axes.empty() ? lasts : axes, steps.empty() ? lasts : steps})
      Require(list.size() == firsts.size(), "its lists differ in length");
    Array view = call[0];
    for (int i = 0; i < firsts.size(); ++i) {
      const int axis = AxisOf(axes.empty() ? i : axes[i], view.rank());
      const int64_t size = view.dims[axis];
      const auto place = [&](int64_t at) {
        return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
      };
      const int64_t step = steps.empty() ? 1 : steps[i];
      const int64_t length = place(lasts[i]) - place(firsts[i]);
      view = view.Sliced(axis, place(firsts[i]),
                         length > 0 ? (length - 1) / step + 1 : 0, step);
    }
    return view;
  });
}

void MapSplit(Mapping& node) {
  const int64_t given = node.Integer("axis", 0);
  const Integers sizes = node.List("split", 1);
  const auto parts = std::ssize(node.node().outputs);
  const bool uneven = node.Integer("num_outputs", 0) == parts;
  Require(sizes.empty()
              ? uneven || node.node().version < 18
              : std::ssize(sizes) == parts && std::ranges::min(sizes) >= 0,
          "its sizes do not match its outputs");
  for (int64_t part = 0; part < parts; ++part) {
    node.Add({node.Index(0)}, [=](Call& call) {
      const int axis = AxisOf(given, call[0].rank());
      const int64_t size = call[0].dims[axis];
      Integers all = sizes;
      if (all.empty()) {
        all.assign(parts, (size + parts - 1) / parts);
        if (uneven) all.back() = size - all[0] * (parts - 1);
      }
      Require(all.back() >= 0 && std::reduce(all.begin(), all.end()) == size,
              "its parts do not add up to its input");
      return call[0].Sliced(axis, std::reduce(all.begin(), all.begin() + part),
                            all[part]);
    });
  }
}

void MapConcat(Mapping& node) {
  Require(node.node().inputs.size() <= 1024, "it has more than 1,024 inputs");
  node.Add(node.node().inputs, [given = node.Integer("axis", 1)](Call& call) {
    // An empty input need not match the others.
    size_t first = 0;
    while (first + 1 < call.inputs() && CountOf(call[first].dims) == 0) ++first;
    const int axis = AxisOf(given, call[first].rank());
    Dims dims = call[first].dims;
    dims[axis] = 0;
    absl::InlinedVector<ConstTensor, 4> sources;
    for (size_t i = 0; i < call.inputs(); ++i) {
      if (CountOf(call[i].dims) > 0) sources.push_back(call[i].tensor());
      if (call[i].rank() == dims.size()) dims[axis] += call[i].dims[axis];
    }
    return call.Result(
        dims, call[first].Order(),
        [&](const Tensor& dst, const PostOps& /*none*/) {
          return Concat(call.context, sources, dst, axis);
        },
        /*takes_links=*/false);
  });
}

constexpr KnownOp kShapeOps[] = {
    {"Concat", 4, MapConcat},       {"Flatten", 1, MapFlatten},
    {"Reshape", 5, MapReshape},     {"Slice", 10, MapSlice},
    {"Split", 2, MapSplit},         {"Squeeze", 1, MapSqueeze},
    {"Transpose", 1, MapTranspose}, {"Unsqueeze", 1, MapUnsqueeze}};

}  // namespace

std::span<const KnownOp> ShapeOps() { return kShapeOps; }

}  // namespace primcache::onnx
