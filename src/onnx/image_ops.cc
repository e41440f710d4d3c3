// The ops over images.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include "onnx/call.h"
#include "onnx/mapping.h"

namespace primcache::onnx {

namespace {

using op::Window;

bool AllAre(const Dims& values, int64_t wanted) {
  return std::ranges::count(values, wanted) == values.size();
}
bool PadsItself(const Window& window) {
  return window.padding >= Window::kSameUpper;
}
bool IsPadded(const Window& window) {
  return !AllAre(window.begin, 0) || !AllAre(window.end, 0);
}
int64_t Reach(const Window& window, int i) {
  return (window.kernel[i] - 1) * window.dilations[i] + 1;
}

Window ReadWindow(Mapping& node, const Integers& taps) {
  const size_t count = taps.size();
  Require(count >= 1 && count <= 3, "it is not over 1 to 3 dims");
  const Integers pads = node.Get("pads", Integers(2 * count, 0));
  Require(pads.size() == 2 * count, "its attributes differ in length");
  const auto rule = node.Get<std::string>("auto_pad", "NOTSET");
  const Window window = {taps,
                         node.Get("strides", Integers(count, 1)),
                         node.Get("dilations", Integers(count, 1)),
                         std::span(pads).first(count),
                         std::span(pads).last(count),
                         rule == "SAME_UPPER"   ? Window::kSameUpper
                         : rule == "SAME_LOWER" ? Window::kSameLower
                         : rule == "VALID"      ? Window::kValid
                                                : Window::kGiven};
  Require(window.strides.size() == window.kernel.size() &&
              window.dilations.size() == window.kernel.size(),
          "its attributes differ in length");
  for (int i = 0; i < window.kernel.size(); ++i) {
    for (int64_t size :
         {window.kernel[i], window.strides[i], window.dilations[i],
          window.begin[i] + 1, window.end[i] + 1})
      Require(size >= 1 && size <= 1 << 16, "its window is out of range");
    // ONNX Runtime and ONNX's own reference disagree on these.
    Require(!PadsItself(window) || (window.dilations[i] == 1 &&
                                    window.strides[i] <= window.kernel[i]),
            "it pads automatically, and skips pixels");
  }
  Require(rule == "NOTSET" ||
              (window.padding != Window::kGiven && !IsPadded(window)),
          "its padding is given twice, or is not known");
  return window;
}

// With the padding that it has over this image.
Window Fitted(Window window, const Dims& image) {
  RequireValid(image.size() == window.kernel.size() + 2, "its input has ",
               image.size(), " dims, and its window ", window.kernel.size());
  for (int i = 0; PadsItself(window) && i < window.kernel.size(); ++i) {
    const int64_t size = image[2 + i];
    Require(size > 0, "its images are empty");
    const int64_t pads = (size - 1) / window.strides[i] * window.strides[i] +
                         window.kernel[i] - size;
    window.begin[i] =
        (pads + (window.padding == Window::kSameLower ? 1 : 0)) / 2;
    window.end[i] = pads - window.begin[i];
  }
  return window;
}

Signature SignatureOf(const op::Convolution& op, const Window& window) {
  return {.kind = op.transposed ? OpKind::kDeconvolution : OpKind::kConvolution,
          .algorithm = op.int8 ? Algorithm::kDynamicInt8 : Algorithm::kNone,
          .groups = op.groups,
          .strides = window.strides,
          .dilations = window.dilations,
          .pad_begin = window.begin,
          .pad_end = window.end,
          .math = op.math};
}

int64_t InputsOf(const op::Convolution& op) {
  return op.transposed ? op.filters[0] : op.filters[1] * op.groups;
}

template <bool kTransposed>
void MapConvolution(Mapping& node) {
  const std::optional<Integers>& shape = node[1].dims;
  Require(shape && shape->size() > 2 && std::ranges::min(*shape) > 0,
          "the size of its filters is not known");
  const Integers taps(shape->begin() + 2, shape->end());
  Require(node.Get("kernel_shape", taps) == taps,
          "its filters differ from its kernel_shape");
  op::Convolution op = {node.LayerOf(node[1].is_constant),
                        ReadWindow(node, taps), *shape,
                        node.Integer("group", 1), kTransposed};
  Window& window = op.window;
  Require(op.groups >= 1 && op.filters[0] % op.groups == 0,
          "its filters are not in whole groups");
  if (kTransposed) {
    Require(!PadsItself(window), "it pads automatically");
    const Dims more = node.Get("output_padding", Integers(taps.size(), 0));
    Require(more.size() == window.end.size(),
            "its attributes differ in length");
    for (int i = 0; i < more.size(); ++i) {
      Require(more[i] >= 0 && more[i] < window.strides[i],
              "its output padding is not below its stride");
      window.end[i] -= more[i];
    }
  }
  op.int8 &= !kTransposed && op.groups == 1 && AllAre(window.kernel, 1) &&
             !IsPadded(window);
  node.Add(op, {node.Index(0), node.Index(1), node.Index(2)});
}

template <bool kMax>
void MapPooling(Mapping& node) {
  const Window window = ReadWindow(node, node.Get("kernel_shape", Integers()));
  const bool rounds_up = node.Integer("ceil_mode", 0) != 0;
  const bool counts_padding = node.Integer("count_include_pad", 0) != 0;
  const bool averages_padding =
      counts_padding && (PadsItself(window) || IsPadded(window));
  node.Integer("storage_order", 0);
  // Before opset 19, some versions of ONNX Runtime count the overhang too.
  Require(
      !rounds_up || (window.padding == Window::kGiven && !averages_padding &&
                     (!counts_padding || node.node().version >= 19)),
      "it rounds up, and counts padding or pads automatically");
  for (int i = 0; i < window.kernel.size(); ++i)
    Require(std::max(window.begin[i], window.end[i]) < window.kernel[i] &&
                (window.dilations[i] == 1 || window.begin[i] == 0),
            "a window may hold nothing but padding");
  node.Add(op::Pooling{kMax               ? Algorithm::kMaxPool
                       : averages_padding ? Algorithm::kAveragePoolWithPadding
                                          : Algorithm::kAveragePool,
                       window, counts_padding, rounds_up});
}

template <Algorithm kAlgorithm>
void MapGlobalPooling(Mapping& node) {
  node.Add(op::Reduction{kAlgorithm, op::Reduction::kImage});
}

// By whole factors, the usual rules all pick the pixel whose centre is nearest.
void MapResize(Mapping& node) {
  const auto mode = node.Get<std::string>("mode", "nearest");
  const auto rule =
      node.Get<std::string>("coordinate_transformation_mode", "half_pixel");
  const auto rounding =
      node.Get<std::string>("nearest_mode", "round_prefer_floor");
  const bool centres = rule == "half_pixel" || rule == "pytorch_half_pixel";
  Require(mode == "nearest" ? (centres && rounding.starts_with("round")) ||
                                  (rule == "asymmetric" && rounding == "floor")
                            : mode == "linear" && centres,
          "it samples by another rule");
  Require(node.Integer("antialias", 0) == 0 &&
              node.Integer("exclude_outside", 0) == 0 &&
              node.Get<std::string>("keep_aspect_ratio_policy", "stretch") ==
                  "stretch",
          "it samples by another rule");
  node.Get("cubic_coeff_a", 0.0F);
  node.Get("extrapolation_value", 0.0F);
  std::vector<float> factors = node.Floats(2);
  const Integers sizes = node.List(3);
  Require(factors.empty() || sizes.empty(), "it has both scales and sizes");
  for (size_t i = 0; i < sizes.size(); ++i) {
    const std::optional<Integers>& given = node[0].dims;
    Require(given && given->size() == sizes.size() && (*given)[i] > 0 &&
                sizes[i] % (*given)[i] == 0,
            "its sizes may not be whole multiples of its input's");
    const int64_t factor = sizes[i] / (*given)[i];
    factors.push_back(static_cast<float>(factor));
  }
  Require(factors.size() >= 3 && factors.size() <= 5 && factors[0] == 1 &&
              factors[1] == 1,
          "it resizes other dims than an image's");
  op::Resize op = {
      mode == "nearest" ? Algorithm::kNearest : Algorithm::kInterpolate, {}};
  for (float factor : factors) {
    Require(factor >= 1 && factor <= 1024 && factor == std::floor(factor),
            "it resizes by a factor that is not whole");
    if (sizes.empty()) op.factors.push_back(static_cast<int64_t>(factor));
  }
  node.Add(op, {node.Index(0), sizes.empty() ? kAbsent : node.Index(3)});
}

constexpr KnownOp kImageOps[] = {
    {"AveragePool", 7, MapPooling<false>},
    {"Conv", 1, MapConvolution<false>},
    {"ConvTranspose", 1, MapConvolution<true>},
    {"GlobalAveragePool", 1, MapGlobalPooling<Algorithm::kReduceMean>},
    {"GlobalMaxPool", 1, MapGlobalPooling<Algorithm::kReduceMax>},
    {"MaxPool", 1, MapPooling<true>},
    {"Resize", 11, MapResize}};

}  // namespace

std::span<const KnownOp> ImageOps() { return kImageOps; }

// The forms that do not are from tools/bench/engines/layer_search.py.
bool op::Convolution::GainsAlone() const {
  constexpr int64_t kNarrow = 8;
  const int64_t inputs = InputsOf(*this) / groups;
  const int64_t outputs = transposed ? filters[1] : filters[0] / groups;
  // With one tap, it multiplies the planes where they lie.
  if (!transposed)
    return int8 || CountOf(window.kernel) > 1 ||
           (groups == 1 &&
            (inputs <= kNarrow || std::min(inputs, outputs) > 3 * kNarrow));
  // We join the pixels of a long stride, which fills our vectors.
  if (std::ranges::max(window.strides) > 2) return true;
  // It takes the taps for further outputs, which fills its own. With a tap for
  // each result, the time is all in writing them, which it does in one pass.
  return inputs > kNarrow
             ? outputs > kNarrow / 2
             : window.kernel != window.strides || CountOf(window.kernel) == 1;
}

// A transposed convolution's are [inputs, outputs of a group, ...].
Array WeightsOf(const op::Convolution& op, const Array& given) {
  if (!op.transposed) return given;
  Array split = given.Expanded(0);
  split.dims[0] = op.groups;
  split.dims[1] /= op.groups;
  split.strides[0] = split.dims[1] * split.strides[1];
  std::swap(split.dims[1], split.dims[2]);
  std::swap(split.strides[1], split.strides[2]);
  return split;
}

Signature ExampleOf(const op::Convolution& op, const Array& /*weights*/) {
  Dims image = {1, InputsOf(op)};
  for (int i = 0; i < op.window.kernel.size(); ++i)
    image.push_back(Reach(op.window, i) + op.window.begin[i] +
                    std::abs(op.window.end[i]));
  Signature example = SignatureOf(op, op.window);
  example.operands = {
      {Arg::kSrc, {DataType::kF32, image, Layout::ChannelsLast()}}};
  return example;
}

Array Prepare(const op::Convolution& op, Call& call) {
  const Array& src = call[op.kSrc];
  const Window window = Fitted(op.window, src.dims);
  const int64_t outputs =
      op.transposed ? op.filters[1] * op.groups : op.filters[0];
  Dims dims = {src.dims[0], outputs};
  for (int i = 0; i < window.kernel.size(); ++i) {
    const int64_t size = src.dims[2 + i];
    const int64_t beyond = window.begin[i] + window.end[i] - Reach(window, i);
    Require(op.transposed || size + beyond >= 0,
            "its input is smaller than its window");
    dims.push_back(op.transposed ? (size - 1) * window.strides[i] - beyond
                                 : (size + beyond) / window.strides[i] + 1);
    RequireValid(!op.transposed || (size > 0 && dims[2 + i] > 0),
                 "its input is too small");
  }
  Require(op.packs || call[op.kWeights].dims == op.filters,
          "its filters do not have the size that the model states");
  RequireValid(src.dims[1] == InputsOf(op), "its input has ", src.dims[1],
               " channels, and its filters ", InputsOf(op));
  // The op would gather planes again for each tap, which few outputs do not
  // repay.
  constexpr int64_t kFew = 16;
  const bool turns = src.strides[1] > 1 && src.dims[1] / op.groups > kFew &&
                     outputs <= 2 * kFew && CountOf(window.kernel) > 1;
  Call::Uses uses = {
      {Arg::kSrc,
       turns ? call.Copied(src, ChannelsLastOrder(src.rank())) : src},
      op.packs ? Use{Arg::kWeights, {}, &op.packed}
               : Use{Arg::kWeights, WeightsOf(op, call[op.kWeights])}};
  if (call.Has(op.kBias)) {
    Require(call[op.kBias].dims == Dims{outputs}, "its bias is not a list of ",
            outputs);
    uses.push_back({Arg::kBias, call[op.kBias]});
  }
  return call.Result(SignatureOf(op, window), std::move(uses), dims,
                     ChannelsLastOrder(dims.size()));
}

Array Prepare(const op::Pooling& op, Call& call) {
  const Array& src = call[0];
  Window window = Fitted(op.window, src.dims);
  Require(src.dims[0] == 0 || src.count() > 0, "its images are empty");
  Dims dims = {src.dims[0], src.dims[1]};
  for (int i = 0; i < window.kernel.size(); ++i) {
    const int64_t size = src.dims[2 + i];
    const int64_t stride = window.strides[i];
    int64_t spare = size + window.begin[i] + window.end[i] - Reach(window, i);
    // What ONNX Runtime divides by then depends on its version and the opset.
    Require(spare >= 0 || !op.counts_padding,
            "its input is smaller than its window");
    // A last window counts only if it starts before the padding.
    if (const int64_t more = (stride - spare % stride) % stride;
        op.rounds_up && spare + more < size + window.begin[i]) {
      window.end[i] += more;
      spare += more;
    }
    // A window that overhangs by less than a stride is cut short.
    if (spare < 0 && spare > -stride) window.end[i] -= std::exchange(spare, 0);
    Require(spare > -2 * stride, "its input is smaller than its window");
    dims.push_back(spare < 0 ? 0 : spare / stride + 1);
  }
  return call.Result({.kind = OpKind::kPooling,
                      .algorithm = op.algorithm,
                      .kernel = window.kernel,
                      .strides = window.strides,
                      .dilations = window.dilations,
                      .pad_begin = window.begin,
                      .pad_end = window.end},
                     {{Arg::kSrc, src}}, dims, src.Order());
}

Array Prepare(const op::Resize& op, Call& call) {
  const Dims sizes = call.List(1);
  Dims dims = call[0].dims;
  Require(sizes.empty() || dims.size() == sizes.size(),
          "its input and its sizes differ in rank");
  RequireValid(!sizes.empty() || dims.size() == op.factors.size(),
               "its input and its scales differ in rank");
  for (int dim = 0; dim < dims.size(); ++dim) {
    Require(sizes.empty() || sizes[dim] == dims[dim] ||
                (dim >= 2 && dims[dim] > 0 && sizes[dim] % dims[dim] == 0),
            "its input does not have the size that the model states");
    dims[dim] = sizes.empty() ? dims[dim] * op.factors[dim] : sizes[dim];
  }
  return call.Result({.kind = OpKind::kResampling, .algorithm = op.algorithm},
                     {{Arg::kSrc, call[0]}}, dims, call[0].Order());
}

}  // namespace primcache::onnx
