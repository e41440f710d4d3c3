#include <utility>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace {

using enum Algorithm;

absl::Status CheckCell(const Signature& op) {
  RETURN_IF_ERROR(
      ExpectAlgorithm(op, kVanillaRnn, kGruLinearBeforeReset,
                      "kVanillaRnn, kLstm, kGru or kGruLinearBeforeReset"));
  if (op.direction > Direction::kBothSummed)
    return Invalid("no such direction");
  const bool known = op.activation == kRelu || op.activation == kTanh ||
                     op.activation == kLogistic;
  if (op.algorithm == kVanillaRnn ? !known : op.activation != kNone) {
    return Invalid(
        "only a vanilla cell has an activation, and it is kRelu, kTanh or "
        "kLogistic");
  }
  for (Arg arg : {Arg::kSrcCell, Arg::kDstCell, Arg::kWeightsPeephole,
                  Arg::kWeightsProjection}) {
    if (op.algorithm != kLstm && op.Find(arg) != nullptr)
      return Invalid("only an LSTM takes ", Name(arg));
  }
  const auto paired = [&](Arg a, Arg b) {
    return (op.Find(a) == nullptr) == (op.Find(b) == nullptr);
  };
  if (op.algorithm == kLstm && !(paired(Arg::kSrcState, Arg::kSrcCell) &&
                                 paired(Arg::kDstState, Arg::kDstCell))) {
    return Invalid("an LSTM's hidden state and cell state come in pairs");
  }
  return absl::OkStatus();
}

absl::Status Check(Signature& op) {
  if (op.algorithm == kVanillaRnn && op.activation == kNone)
    op.activation = kTanh;
  RETURN_IF_ERROR(CheckCell(op));
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 3, 3));
  RETURN_IF_ERROR(ExpectRank(op, Arg::kWeights, 5, 5));
  const Dims& src = op.Find(Arg::kSrc)->dims;
  const int64_t layers = op.Find(Arg::kWeights)->dims[0];
  const int64_t hidden = op.Find(Arg::kWeights)->dims[4];
  const int64_t ways = op.direction >= Direction::kBothConcatenated ? 2 : 1;
  const int64_t gates = op.algorithm == kVanillaRnn ? 1
                        : op.algorithm == kLstm     ? 4
                                                    : 3;
  const TensorDesc* projection = op.Find(Arg::kWeightsProjection);
  const int64_t output = projection != nullptr
                             ? projection->dims[projection->dims.size() - 1]
                             : hidden;
  const std::pair<Arg, Dims> shapes[] = {
      {Arg::kWeights, {layers, ways, src[2], gates, hidden}},
      {Arg::kWeightsState, {layers, ways, output, gates, hidden}},
      {Arg::kWeightsPeephole, {layers, ways, 3, hidden}},
      {Arg::kWeightsProjection, {layers, ways, hidden, output}},
      {Arg::kBias,
       {layers, ways, op.algorithm == kGruLinearBeforeReset ? 4 : gates,
        hidden}},
      {Arg::kSrcState, {layers, ways, src[1], output}},
      {Arg::kDstState, {layers, ways, src[1], output}},
      {Arg::kSrcCell, {layers, ways, src[1], hidden}},
      {Arg::kDstCell, {layers, ways, src[1], hidden}},
      {Arg::kDst,
       {src[0], src[1],
        output * (op.direction == Direction::kBothConcatenated ? 2 : 1)}}};
  for (const auto& [arg, dims] : shapes)
    RETURN_IF_ERROR(ExpectDims(op, arg, dims));
  if (ElementCount(op.Find(Arg::kWeights)->dims) == 0 || output == 0)
    return Invalid("the weights are empty");
  if (layers > 1 && src[2] != output) {
    return Invalid("stacked layers share one input size, so src needs ", output,
                   " channels");
  }
  if (src[0] == 0 && src[1] > 0 && op.Find(Arg::kDstState) != nullptr) {
    return Invalid("there are no steps, so there is no final state to write");
  }
  return absl::OkStatus();
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  constexpr dnnl::rnn_direction kDirections[] = {
      dnnl::rnn_direction::unidirectional_left2right,
      dnnl::rnn_direction::unidirectional_right2left,
      dnnl::rnn_direction::bidirectional_concat,
      dnnl::rnn_direction::bidirectional_sum};
  constexpr auto kInference = dnnl::prop_kind::forward_inference;
  const dnnl::rnn_direction direction =
      kDirections[static_cast<int>(op.direction)];
  const dnnl::memory::desc src = builder.Bind(Arg::kSrc, DNNL_ARG_SRC_LAYER);
  const dnnl::memory::desc src_state =
      builder.Bind(Arg::kSrcState, DNNL_ARG_SRC_ITER);
  const dnnl::memory::desc weights =
      builder.Bind(Arg::kWeights, DNNL_ARG_WEIGHTS_LAYER);
  const dnnl::memory::desc weights_state =
      builder.Bind(Arg::kWeightsState, DNNL_ARG_WEIGHTS_ITER);
  const dnnl::memory::desc dst = builder.Bind(Arg::kDst, DNNL_ARG_DST_LAYER);
  const dnnl::memory::desc dst_state =
      builder.Bind(Arg::kDstState, DNNL_ARG_DST_ITER);
  dnnl::memory::desc bias = builder.Bind(Arg::kBias, DNNL_ARG_BIAS);
  if (bias.is_zero()) {
    // oneDNN has no kernel without one.
    const Dims& dims = op.Find(Arg::kWeights)->dims;
    bias = builder.BindZeros(
        DataType::kF32, DNNL_ARG_BIAS,
        {dims[0], dims[1], op.algorithm == kGruLinearBeforeReset ? 4 : dims[3],
         dims[4]});
  }
  const auto plain_cell = [&]<typename Cell>(Cell*) {
    return typename Cell::primitive_desc(
        builder.engine(), kInference, direction, src, src_state, weights,
        weights_state, bias, dst, dst_state, builder.Attributes());
  };
  switch (op.algorithm) {
    case kVanillaRnn:
      return dnnl::vanilla_rnn_forward::primitive_desc(
          builder.engine(), kInference, Native(op.activation), direction, src,
          src_state, weights, weights_state, bias, dst, dst_state,
          builder.Attributes());
    case kLstm:
      return dnnl::lstm_forward::primitive_desc(
          builder.engine(), kInference, direction, src, src_state,
          builder.Bind(Arg::kSrcCell, DNNL_ARG_SRC_ITER_C), weights,
          weights_state,
          builder.Bind(Arg::kWeightsPeephole, DNNL_ARG_WEIGHTS_PEEPHOLE),
          builder.Bind(Arg::kWeightsProjection, DNNL_ARG_WEIGHTS_PROJECTION),
          bias, dst, dst_state,
          builder.Bind(Arg::kDstCell, DNNL_ARG_DST_ITER_C),
          builder.Attributes());
    case kGru:
      return plain_cell(static_cast<dnnl::gru_forward*>(nullptr));
    default:
      return plain_cell(static_cast<dnnl::lbr_gru_forward*>(nullptr));
  }
}

}  // namespace

constinit const Family kRnn = {
    .required = {Arg::kSrc, Arg::kWeights, Arg::kWeightsState, Arg::kDst},
    .optional = {Arg::kBias, Arg::kSrcState, Arg::kSrcCell, Arg::kDstState,
                 Arg::kDstCell, Arg::kWeightsPeephole, Arg::kWeightsProjection},
    .fields = {Field::kAlgorithm, Field::kActivation, Field::kDirection,
               Field::kMath},
    .compute_bound = true,
    .check = Check,
    .describe = Describe};

}  // namespace primcache::ops
