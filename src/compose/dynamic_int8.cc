#include "compose/dynamic_int8.h"

#include <algorithm>
#include <utility>

#include "compose/linear.h"
#include "compose/row_loops.h"
#include "compose/row_ranges.h"
#include "ops/check.h"
#include "ops/quantization.h"

namespace primcache::ops {
namespace {

// A bias or the weights' scales: one value, or one for each output.
struct Columns {
  Columns() = default;
  explicit Columns(const TensorDesc& desc) : type(desc.type) {
    const Dims strides = StridesOf(desc);
    for (int dim = 0; dim < desc.dims.size(); ++dim) {
      if (desc.dims[dim] > 1) stride = strides[dim];
    }
  }
  // As dense floats, in `room` if they are not that already.
  const float* Dense(std::byte* data, int64_t count, float* room) const {
    if (type == DataType::kF32 && stride == 1)
      return reinterpret_cast<const float*>(data);
    type == DataType::kNone ? static_cast<void>(std::fill_n(room, count, 0.0F))
                            : Widen({type, data, stride}, count, room);
    return room;
  }

  DataType type = DataType::kNone;
  int64_t stride = 0;
};

// On src, the bytes and the rows' scales. The bytes get one more row, of ones.
// Its products are the sums of the weights' columns, which undo the zero
// points.
HostStep Quantize(int64_t rows, int64_t inputs, const Target& target) {
  const RowRanges ranges(rows, inputs, target);
  return {"quantize", [=, top = DynamicInt8Top()](const HostCall& call) {
            std::fill_n(call.at<uint8_t>(1) + rows * inputs, inputs, 1);
            return ranges.Run(call, [&](int64_t first, int64_t end) {
              for (int64_t row = first; row < end; ++row)
                call.at<RowScale>(2)[row] =
                    QuantizeRow(call.at<float>(0) + row * inputs, inputs, top,
                                call.at<uint8_t>(1) + row * inputs);
            });
          }};
}

// On the products, the rows' scales, dst, the weights' scales and the bias.
HostStep Dequantize(int64_t rows, int64_t outputs, Columns scales, Columns bias,
                    const Target& target) {
  const RowRanges ranges(rows, outputs, target);
  return {
      "dequantize",
      [=](const HostCall& call) {
        auto* const room = reinterpret_cast<float*>(call.scratchpad);
        const float* factors = scales.Dense(call.at(3), outputs, room);
        const float* terms = bias.Dense(call.at(4), outputs, room + outputs);
        const int32_t* products = call.at<int32_t>(0);
        return ranges.Run(call, [&](int64_t first, int64_t end) {
          for (int64_t row = first; row < end; ++row)
            DequantizeRow(products + row * outputs, call.at<RowScale>(1)[row],
                          products + rows * outputs, factors, terms, outputs,
                          call.at<float>(2) + row * outputs);
        });
      },
      2 * outputs * sizeof(float)};
}

Signature Product(int64_t rows, const Operand& weights) {
  return {.kind = OpKind::kMatmul,
          .operands = {
              {Arg::kSrc, {DataType::kU8, {rows, weights.desc.dims[0]}}},
              weights,
              {Arg::kDst, {DataType::kS32, {rows, weights.desc.dims[1]}}}}};
}

Part Copy(const TensorDesc& from, const Place& here, const TensorDesc& to,
          const Place& there) {
  return {{.kind = OpKind::kReorder,
           .operands = {{Arg::kSrc, from}, {Arg::kDst, to}}},
          {here, there}};
}

}  // namespace

Recipe DynamicInt8(const Signature& op, const Target& target,
                   const Verifier& verifier) {
  const auto place_of = [&](Arg arg) {
    return Place{
        static_cast<int>(std::ranges::find(op.operands, arg, &Operand::arg) -
                         op.operands.begin())};
  };
  const Operand weights = {Arg::kWeights, WeightsAsMatrix(op),
                           op.operands[1].registered};
  const int64_t inputs = weights.desc.dims[0];
  const int64_t outputs = weights.desc.dims[1];
  const TensorDesc& src = *op.Find(Arg::kSrc);
  const TensorDesc& dst = *op.Find(Arg::kDst);
  const int64_t rows = ElementCount(dst.dims) / outputs;
  const TensorDesc plain_src = {DataType::kF32, src.dims};
  const TensorDesc plain_dst = {DataType::kF32, dst.dims};

  Recipe recipe;
  Place from = place_of(Arg::kSrc);
  if (src != plain_src) {
    from = recipe.Reserve(SpanBytes(plain_src));
    recipe.parts.push_back(Copy(src, place_of(Arg::kSrc), plain_src, from));
  }
  const Place bytes = recipe.Reserve((rows + 1) * inputs);
  const Place scales = recipe.Reserve(rows * sizeof(RowScale));
  const Place products = recipe.Reserve((rows + 1) * outputs * sizeof(int32_t));
  const Place to = dst == plain_dst ? place_of(Arg::kDst)
                                    : recipe.Reserve(SpanBytes(plain_dst));
  const TensorDesc* bias = op.Find(Arg::kBias);
  recipe.parts.push_back(
      {{}, {from, bytes, scales}, Quantize(rows, inputs, target)});
  Signature product = Product(rows + 1, weights);
  if (const auto cheaper = CheaperInt8Product(product, target, verifier)) {
    product = cheaper->parts[0].op;
    recipe.packed = cheaper->packed;
  }
  recipe.parts.push_back({product, {bytes, place_of(Arg::kWeights), products}});
  recipe.parts.push_back(
      {{},
       {products, scales, to, place_of(Arg::kWeightsScale),
        bias != nullptr ? place_of(Arg::kBias) : scales},
       Dequantize(rows, outputs, Columns(*op.Find(Arg::kWeightsScale)),
                  bias != nullptr ? Columns(*bias) : Columns(), target)});
  if (dst != plain_dst)
    recipe.parts.push_back(Copy(plain_dst, to, dst, place_of(Arg::kDst)));
  return recipe;
}

}  // namespace primcache::ops
