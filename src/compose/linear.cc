#include "compose/linear.h"

#include <utility>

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
      operand.desc = {DataType::kF32, {columns, rows, 1}, weights};
    } else if (operand.arg == Arg::kBias) {
      operand.desc.dims = {rows * columns};
    } else {
      operand.desc.dims = {1, columns, rows};
      if (rows > 1 && columns > 1) operand.desc.layout = Layout::ChannelsLast();
    }
  }
  return convolution;
}

// The layout of the weights, if the op has one of the kernels that are as fast
// as a matmul's, on its tensors as they are.
std::optional<TensorDesc> FastWeights(const Signature& op, const Target& target,
                                      const Verifier& verifier) {
  const absl::StatusOr<Canonical> canonical = Canonicalize(op);
  if (!canonical.ok()) return std::nullopt;
  const absl::StatusOr<Choice> choice =
      verifier.ChooseUntried(canonical->signature, target);
  if (!choice.ok() || choice->copies ||
      !choice->implementation().starts_with("brg"))
    return std::nullopt;
  return FromNative(choice->DescOf(DNNL_ARG_WEIGHTS));
}

std::optional<Recipe> WithPackedWeights(const Signature& matmul,
                                        const Target& target,
                                        const Verifier& verifier) {
  const TensorDesc& given = *matmul.Find(Arg::kWeights);
  const int64_t inner = given.dims[0];
  const int64_t columns = given.dims[1];
  if (inner % 16 != 0 || columns < 16) return std::nullopt;
  const Signature bare = {
      .kind = OpKind::kMatmul,
      .operands = {{Arg::kSrc, {DataType::kF32, {kUsualRows, inner}}},
                   {Arg::kWeights, given},
                   {Arg::kDst, {DataType::kF32, {kUsualRows, columns}}}},
      .math = matmul.math};
  const std::optional<TensorDesc> usual =
      FastWeights(AsConvolution(bare, Layout::Any()), target, verifier);
  if (!usual || !IsBlocked(*usual)) return std::nullopt;
  const Blocking blocking = BlockingOf(*usual);
  if (blocking.blocks.size() != 1 || blocking.blocks[0].dim != 0 ||
      blocking.order[0] != 0)
    return std::nullopt;

  const Dims strides = StridesOf(given);
  TensorDesc from = {DataType::kF32, usual->dims,
                     Layout::Strided({strides[1], strides[0], 1})};
  Normalize(from).IgnoreError();
  const auto recipe = [&](const Signature& op) {
    return Recipe{.parts = {{op, OwnPlaces(op)}},
                  .packed = std::pair(from, *usual)};
  };
  if (FastWeights(AsConvolution(matmul, Layout::Any()), target, verifier) ==
      usual)
    return recipe(AsConvolution(matmul, usual->layout));
  // A matmul has a layout with the same bytes.
  for (int rows_in_a_block : {16, 8}) {
    Signature same_bytes = matmul;
    same_bytes.operands[1] = {
        Arg::kWeights,
        {DataType::kF32, given.dims,
         Layout::Tag(absl::StrCat("BA", rows_in_a_block, "a",
                                  blocking.blocks[0].size, "b"))}};
    if (FastWeights(same_bytes, target, verifier)) return recipe(same_bytes);
  }
  return std::nullopt;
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
            WithPackedWeights(*matmul, target, verifier))
      return recipe;
  }
  if (op.kind == OpKind::kMatmul) return std::nullopt;
  return Recipe{.parts = {{*matmul, OwnPlaces(op)}}};
}

}  // namespace primcache::ops
