#include <span>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace {

using Flags = dnnl::normalization_flags;

absl::Status CheckParameters(const Signature& op, int64_t channels,
                             const Dims& statistics) {
  if (!(op.epsilon >= 0))
    return Invalid("epsilon is ", op.epsilon, " but must be 0 or more");
  if ((op.Find(Arg::kMean) == nullptr) !=
      (op.Find(Arg::kVariance) == nullptr)) {
    return Invalid("give both the mean and the variance, or neither");
  }
  for (Arg arg : {Arg::kScale, Arg::kShift, Arg::kMean, Arg::kVariance}) {
    const bool learnt = arg == Arg::kScale || arg == Arg::kShift;
    RETURN_IF_ERROR(ExpectDims(op, arg, learnt ? Dims{channels} : statistics));
    RETURN_IF_ERROR(ExpectType(op, arg, DataType::kF32));
  }
  return ExpectDims(op, Arg::kDst, op.Find(Arg::kSrc)->dims);
}

absl::Status CheckBatch(Signature& op) {
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 2, 5));
  if (op.post_ops.size() > 1 ||
      (op.post_ops.size() == 1 &&
       op.post_ops[0].algorithm != Algorithm::kRelu)) {
    return Invalid("the only post-op that it takes is one kRelu");
  }
  const int64_t channels = op.Find(Arg::kSrc)->dims[1];
  return CheckParameters(op, channels, {channels});
}

absl::Status CheckLayer(Signature& op) {
  if (op.algorithm != Algorithm::kNone) {
    RETURN_IF_ERROR(ExpectAlgorithm(op, Algorithm::kRmsNorm,
                                    Algorithm::kRmsNorm, "kRmsNorm"));
    if (op.Find(Arg::kMean) != nullptr)
      return Invalid("an RMS norm takes no mean");
  }
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 1, 5));
  ExpandRank(*op.Find(Arg::kSrc), 2);
  ExpandRank(*op.Find(Arg::kDst), 2);
  const Dims& src = op.Find(Arg::kSrc)->dims;
  return CheckParameters(op, src[src.size() - 1],
                         std::span(src.begin(), src.end() - 1));
}

absl::Status CheckGroup(Signature& op) {
  // oneDNN takes two dims, and computes garbage.
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 3, 5));
  const Dims& src = op.Find(Arg::kSrc)->dims;
  if (op.groups < 1 || src[1] % op.groups != 0) {
    return Invalid(Shape(op, Arg::kSrc), ", whose channels are not ", op.groups,
                   " groups");
  }
  return CheckParameters(op, src[1], {src[0], op.groups});
}

// Binds all but the mean.
Flags BindParameters(Builder& builder) {
  Flags flags = Flags::none;
  if (!builder.Bind(Arg::kScale, DNNL_ARG_SCALE).is_zero())
    flags |= Flags::use_scale;
  if (!builder.Bind(Arg::kShift, DNNL_ARG_SHIFT).is_zero())
    flags |= Flags::use_shift;
  if (!builder.Bind(Arg::kVariance, DNNL_ARG_VARIANCE).is_zero())
    flags |= Flags::use_global_stats;
  return flags;
}

dnnl::primitive_desc_base DescribeBatch(const Signature& op, Builder& builder) {
  builder.Bind(Arg::kMean, DNNL_ARG_MEAN);
  return dnnl::batch_normalization_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), op.epsilon,
      BindParameters(builder), builder.Attributes());
}

dnnl::primitive_desc_base DescribeLayer(const Signature& op, Builder& builder) {
  Flags flags = BindParameters(builder);
  if (op.algorithm == Algorithm::kRmsNorm) {
#if PRIMCACHE_ONEDNN_AT_LEAST(3, 9)
    flags |= Flags::rms_norm;
#else
    throw dnnl::error(dnnl_unimplemented, "an RMS norm needs oneDNN 3.9");
#endif
  }
  const auto describe = [&](const auto&... statistics) {
    return dnnl::layer_normalization_forward::primitive_desc(
        builder.engine(), dnnl::prop_kind::forward_inference,
        builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
        builder.Bind(Arg::kDst, DNNL_ARG_DST), statistics..., op.epsilon, flags,
        builder.Attributes());
  };
  // Older versions have no kernel for an empty descriptor of them.
  return op.Find(Arg::kMean) != nullptr
             ? describe(builder.Bind(Arg::kMean, DNNL_ARG_MEAN))
             : describe();
}

dnnl::primitive_desc_base DescribeGroup([[maybe_unused]] const Signature& op,
                                        [[maybe_unused]] Builder& builder) {
#if PRIMCACHE_ONEDNN_AT_LEAST(3, 3)
  builder.Bind(Arg::kMean, DNNL_ARG_MEAN);
  return dnnl::group_normalization_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), op.groups, op.epsilon,
      BindParameters(builder), builder.Attributes());
#else
  throw dnnl::error(dnnl_unimplemented, "group normalization needs oneDNN 3.3");
#endif
}

constexpr EnumSet<Arg> kParameters = {Arg::kScale, Arg::kShift, Arg::kMean,
                                      Arg::kVariance};

}  // namespace

constinit const Family kBatchNormalization = {
    .required = {Arg::kSrc, Arg::kDst},
    .optional = kParameters,
    .fields = {Field::kEpsilon},
    .post_ops = true,
    .in_place = true,
    .check = CheckBatch,
    .describe = DescribeBatch};

constinit const Family kLayerNormalization = {
    .required = {Arg::kSrc, Arg::kDst},
    .optional = kParameters | kDstScaleOnly,
    .fields = {Field::kAlgorithm, Field::kEpsilon},
    .post_ops = true,
    .in_place = true,
    .check = CheckLayer,
    .describe = DescribeLayer};

constinit const Family kGroupNormalization = {
    .required = {Arg::kSrc, Arg::kDst},
    .optional = kParameters | kDstScaleOnly,
    .fields = {Field::kGroups, Field::kEpsilon},
    .post_ops = true,
    .in_place = true,
    .check = CheckGroup,
    .describe = DescribeGroup};

}  // namespace primcache::ops
