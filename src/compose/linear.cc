#include "compose/linear.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "compose/split.h"
#include "ops/check.h"
#include "ops/quantization.h"

namespace primcache::ops {
namespace {

// The number of rows whose layout of the weights serves all others. A
// convolution would choose up to three layouts, and each is a copy.
constexpr int64_t kUsualRows = 32;

// Rows of features are a channels-last image.
Signature AsConvolution(const Signature& matmul, const Layout& weights) {
  Signature convolution = matmul;
  convolution.kind = OpKind::kConvolution;
  for (Operand& operand : convolution.operands) {
    const int64_t rows = operand.desc.dims[0];
    const int64_t columns = operand.desc.dims[1];
    operand.registered = false;
    if (operand.arg == Arg::kWeights) {
      operand.desc = {operand.desc.type, {columns, rows, 1}, weights};
    } else if (operand.arg == Arg::kBias) {
      operand.desc.dims = {rows * columns};
    } else {
      operand.desc.dims = {1, columns, rows};
      if (rows > 1 && columns > 1) operand.desc.layout = Layout::ChannelsLast();
    }
  }
  return convolution;
}

// The layout of the weights, if the op has a kernel whose name starts so, on
// its tensors as they are. The "brg" kernels are as fast as a matmul's.
std::optional<TensorDesc> FastWeights(const Signature& op, const Target& target,
                                      const Verifier& verifier,
                                      std::string_view kernel = "brg") {
  const absl::StatusOr<Canonical> canonical = Canonicalize(op);
  if (!canonical.ok()) return std::nullopt;
  const absl::StatusOr<Choice> choice =
      verifier.ChooseUntried(canonical->signature, target);
  if (!choice.ok() || choice->copies ||
      !choice->implementation().starts_with(kernel))
    return std::nullopt;
  return FromNative(choice->DescOf(DNNL_ARG_WEIGHTS));
}

// Packed weights are blocks of this many columns, one after another. 0 if
// `layout` is of another sort.
int64_t ColumnsInABlock(const std::optional<TensorDesc>& layout) {
  if (!layout || !IsBlocked(*layout)) return 0;
  const Blocking blocking = BlockingOf(*layout);
  return blocking.blocks.size() == 1 && blocking.blocks[0].dim == 0 &&
                 blocking.order[0] == 0
             ? blocking.blocks[0].size
             : 0;
}

// `matmul` on a layout of its own that has the same bytes as such blocks, if
// it has one.
std::optional<Signature> OnSameBytes(Signature matmul, int64_t block,
                                     const Target& target,
                                     const Verifier& verifier) {
  Operand& weights = matmul.operands[1];
  weights.registered = false;
  for (int rows_in_a_block : {16, 8}) {
    weights.desc.layout =
        Layout::Tag(absl::StrCat("BA", rows_in_a_block, "a", block, "b"));
    if (FastWeights(matmul, target, verifier)) return matmul;
  }
  return std::nullopt;
}

// Each block is a plain matrix, so `matmul` is also a batch of narrow products.
Signature AsBatchOfBlocks(Signature matmul, int64_t block) {
  for (Operand& operand : matmul.operands) {
    TensorDesc& desc = operand.desc;
    const int64_t rows = desc.dims[0];
    const int64_t columns = desc.dims[1];
    operand.registered = false;
    desc.layout = {};
    if (operand.arg == Arg::kSrc || columns == 1) {
      desc.dims = {1, rows, columns};
      continue;
    }
    desc.dims = {columns / block, rows, block};
    if (operand.arg != Arg::kWeights) desc.layout = Layout::Tag("bac");
  }
  return matmul;
}

// The one layout that serves every number of rows.
std::optional<TensorDesc> CommonLayout(const Signature& matmul,
                                       const Target& target,
                                       const Verifier& verifier) {
  const TensorDesc& given = *matmul.Find(Arg::kWeights);
  for (int64_t rows : {kUsualRows, int64_t{2}}) {
    const Signature bare = {
        .kind = OpKind::kMatmul,
        .operands = {{Arg::kSrc, {DataType::kF32, {rows, given.dims[0]}}},
                     {Arg::kWeights, given},
                     {Arg::kDst, {DataType::kF32, {rows, given.dims[1]}}}},
        .math = matmul.math};
    std::optional<TensorDesc> layout =
        FastWeights(AsConvolution(bare, Layout::Any()), target, verifier);
    const int64_t block = ColumnsInABlock(layout);
    if (block != 0 && (given.dims[1] % block == 0 ||
                       OnSameBytes(bare, block, target, verifier)))
      return layout;
  }
  return std::nullopt;
}

// `part` alone, on the matrix `given` packed as a convolution's `filters`.
Recipe OnFilters(const Signature& part, const TensorDesc& given,
                 const TensorDesc& filters) {
  const Dims strides = StridesOf(given);
  TensorDesc from = {given.type, filters.dims,
                     Layout::Strided({strides[1], strides[0], 1})};
  Normalize(from).IgnoreError();
  return {.parts = {{part, OwnPlaces(part)}},
          .packed = std::pair(from, filters)};
}

// `matmul` is `op` as a product of two matrices.
std::optional<Recipe> WithPackedWeights(const Signature& op,
                                        const Signature& matmul,
                                        const Target& target,
                                        const Verifier& verifier) {
  const TensorDesc& given = *matmul.Find(Arg::kWeights);
  if (given.dims[0] % 16 != 0 || given.dims[1] < 16) return std::nullopt;
  const std::optional<TensorDesc> common =
      CommonLayout(matmul, target, verifier);
  if (!common) return std::nullopt;

  const auto recipe = [&](const Signature& part) {
    return OnFilters(part, given, *common);
  };
  if (FastWeights(AsConvolution(matmul, Layout::Any()), target, verifier) ==
      common)
    return recipe(AsConvolution(matmul, common->layout));
  const int64_t block = ColumnsInABlock(common);
  if (const auto same = OnSameBytes(matmul, block, target, verifier))
    return recipe(*same);
  if (given.dims[1] % block != 0) return std::nullopt;
  const Signature batch = AsBatchOfBlocks(matmul, block);
  if (FastWeights(batch, target, verifier)) return recipe(batch);
  // A further pass over the result costs less than a second copy of weights.
  return Split(op, op.post_ops.empty() ? kNotEvenTheBias : 0);
}

}  // namespace

TensorDesc WeightsAsMatrix(const Signature& op) {
  const TensorDesc& given = *op.Find(Arg::kWeights);
  const Dims strides = StridesOf(given);
  const bool inner_product = op.kind == OpKind::kInnerProduct;
  const int outputs = inner_product ? 0 : given.dims.size() - 1;
  const int inputs = inner_product ? 1 : outputs - 1;
  TensorDesc matrix = {given.type,
                       {given.dims[inputs], given.dims[outputs]},
                       Layout::Strided({strides[inputs], strides[outputs]})};
  Normalize(matrix).IgnoreError();
  return matrix;
}

std::optional<Signature> AsMatrixProduct(const Signature& op) {
  const bool inner_product = op.kind == OpKind::kInnerProduct;
  if (op.kind != OpKind::kMatmul &&
      !(inner_product && op.Find(Arg::kSrc)->dims.size() == 2))
    return std::nullopt;
  const Dims& dst = op.Find(Arg::kDst)->dims;
  if (ElementCount(dst) == 0 || ElementCount(op.Find(Arg::kSrc)->dims) == 0)
    return std::nullopt;
  const int64_t rows = ElementCount(dst) / dst[dst.size() - 1];
  Signature matmul = op;
  matmul.kind = OpKind::kMatmul;
  for (Operand& operand : matmul.operands) {
    TensorDesc& desc = operand.desc;
    const int last = desc.dims.size() - 1;
    if (desc.type != DataType::kF32 || QuantizedArg(operand.arg) ||
        IsBlocked(desc) || desc.layout == Layout::Any())
      return std::nullopt;
    const int64_t own_rows = ElementCount(desc.dims) / desc.dims[last];
    if (operand.arg != Arg::kWeights) {
      if (desc.layout != Layout() || (own_rows != 1 && own_rows != rows))
        return std::nullopt;
      desc.dims = {own_rows, desc.dims[last]};
      continue;
    }
    if (own_rows != desc.dims[last - 1]) return std::nullopt;
    desc = WeightsAsMatrix(op);
  }
  return matmul;
}

std::optional<Recipe> CheaperInt8Product(const Signature& matmul,
                                         const Target& target,
                                         const Verifier& verifier) {
  const Operand& weights = matmul.operands[1];
  if (!weights.registered || std::ranges::min(weights.desc.dims) < 16 ||
      FastWeights(matmul, target, verifier))
    return std::nullopt;
  const std::optional<TensorDesc> filters =
      FastWeights(AsConvolution(matmul, Layout::Any()), target, verifier,
                  "jit_uni_int8_1x1:avx2");
  if (!filters) return std::nullopt;
  return OnFilters(AsConvolution(matmul, filters->layout), weights.desc,
                   *filters);
}

std::optional<Recipe> CheaperLinear(const Signature& op, const Target& target,
                                    const Verifier& verifier) {
  // Only a CPU's kernels have been measured.
  if (target.engine->kind() != DeviceKind::kCpu || op.operands.size() < 3)
    return std::nullopt;
  const bool registered = op.operands[1].registered;
  if (!registered && op.kind != OpKind::kInnerProduct) return std::nullopt;
  const std::optional<Signature> matmul = AsMatrixProduct(op);
  if (!matmul) return std::nullopt;
  if (registered) {
    if (std::optional<Recipe> recipe =
            WithPackedWeights(op, *matmul, target, verifier))
      return recipe;
  }
  if (op.kind == OpKind::kMatmul) return std::nullopt;
  return Recipe{.parts = {{*matmul, OwnPlaces(op)}}};
}

}  // namespace primcache::ops
