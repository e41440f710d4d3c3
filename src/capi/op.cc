#include "capi/op.h"

#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace primcache::capi {
namespace {

template <typename Enum>
Enum Named(const char* name, std::string_view what) {
  if (const std::optional<Enum> value = FromName<Enum>(&Needed(name, what)))
    return *value;
  std::string like;
  for (int value = 0; FromName<Enum>(Name(static_cast<Enum>(value))); ++value) {
    const std::string_view known = Name(static_cast<Enum>(value));
    if (!std::is_same_v<Enum, Algorithm> ||
        (*name != '\0' && absl::StrContains(known, name)))
      absl::StrAppend(&like, like.empty() ? "; try " : ", ", known);
  }
  throw std::invalid_argument(
      absl::StrCat(what, " \"", absl::CHexEscape(name), "\" is not known",
                   like.empty() ? "; docs/ops.md lists the names" : like));
}

}  // namespace

primcache_status Op::Run(primcache_context* context, OpKind kind,
                         const DLTensor* dst,
                         const primcache_attributes* attributes,
                         absl::FunctionRef<void(Op&)> describe) {
  return Answer([&] {
    const Device& own = ContextOf(context).device();
    const DeviceStream* const scoped = StreamScope::Current();
    Op op = scoped != nullptr
                ? Op(DlpackOf(scoped->device()), "the stream's device")
                : Op(DlpackOf(own), "the context's device");
    op.signature.kind = kind;
    op.signature.operands.reserve(4);
    describe(op);
    op.Add(Arg::kDst, dst);
    if (attributes != nullptr) op.AddAttributes(Read(attributes));
    return Execute(context->context, op.signature, op.buffers_);
  });
}

void Op::Add(Arg arg, const ConstTensor& tensor, DLDevice device) {
  CheckDevice(Name(arg), device, whose_, device_);
  signature.operands.push_back(
      {arg, tensor.desc(), tensor.buffer().registration != nullptr});
  buffers_.push_back(tensor.buffer());
}

Op& Op::Add(Arg arg, const DLTensor* tensor) {
  const std::string_view name = Name(arg);
  const DLTensor& given = Needed(tensor, name);
  Add(arg, TensorOf(given, name), DeviceOf(given, name));
  return *this;
}

Op& Op::Add(Arg arg, primcache_operand operand) {
  if (operand.weights == nullptr) return Add(arg, operand.tensor);
  if (operand.tensor != nullptr)
    throw std::invalid_argument(
        absl::StrCat(Name(arg), " has both a tensor and registered weights"));
  Add(arg, operand.weights->weights, operand.weights->device);
  return *this;
}

Op& Op::AddSources(const DLTensor* sources, size_t count) {
  for (const DLTensor& source :
       std::span(&Needed(sources, "the list of sources"), count))
    Add(Arg::kSrc, &source);
  return *this;
}

Op& Op::SetAlgorithm(const char* name) {
  signature.algorithm = Named<Algorithm>(name, "the algorithm");
  return *this;
}

Dims Op::DimsOf(primcache_sizes sizes) {
  if (sizes.count == 0) return {};
  return std::span(&Needed(sizes.values, "a list of sizes"),
                   std::min<size_t>(sizes.count, kMaxRank + 1));
}

PostOpDesc WithUsualNumbers(Algorithm algorithm, float alpha, float beta) {
  return alpha == 0 && beta == 0 ? PostOp(algorithm).desc()
                                 : PostOpDesc{algorithm, alpha, beta};
}

void Op::AddPostOps(const primcache_post_op* post_ops, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const primcache_post_op post_op =
        Read(&Needed(post_ops, "the list of post-ops"));
    signature.post_ops.push_back(
        WithUsualNumbers(Named<Algorithm>(post_op.algorithm, "the post-op"),
                         post_op.alpha, post_op.beta));
    if (post_op.operand != nullptr) Add(Arg::kPostOp, post_op.operand);
    // By the caller's size of the struct, which may not be ours.
    post_ops = reinterpret_cast<const primcache_post_op*>(
        reinterpret_cast<const char*>(post_ops) + post_op.struct_size);
  }
}

void Op::AddAttributes(const primcache_attributes& attributes) {
  using Given = primcache_attributes;
  constexpr std::pair<Arg, const DLTensor * Given::*> kTensors[] = {
      {Arg::kBias, &Given::bias},
      {Arg::kScale, &Given::scale},
      {Arg::kShift, &Given::shift},
      {Arg::kMean, &Given::mean},
      {Arg::kVariance, &Given::variance},
      {Arg::kSrcScale, &Given::src_scale},
      {Arg::kSrcScale, &Given::second_src_scale},
      {Arg::kWeightsScale, &Given::weights_scale},
      {Arg::kDstScale, &Given::dst_scale},
      {Arg::kSrcZeroPoint, &Given::src_zero_point},
      {Arg::kWeightsZeroPoint, &Given::weights_zero_point},
      {Arg::kDstZeroPoint, &Given::dst_zero_point},
      {Arg::kSrcState, &Given::src_state},
      {Arg::kSrcCell, &Given::src_cell},
      {Arg::kDstState, &Given::dst_state},
      {Arg::kDstCell, &Given::dst_cell},
      {Arg::kWeightsPeephole, &Given::peephole},
      {Arg::kWeightsProjection, &Given::projection}};
  for (const auto& [arg, member] : kTensors) {
    if (attributes.*member != nullptr) Add(arg, attributes.*member);
  }
  AddPostOps(attributes.post_ops, attributes.post_op_count);
  signature.strides = DimsOf(attributes.strides);
  signature.dilations = DimsOf(attributes.dilations);
  signature.pad_begin = DimsOf(attributes.pad_begin);
  signature.pad_end = DimsOf(attributes.pad_end);
  if (attributes.groups != 0) signature.groups = attributes.groups;
  if (attributes.dynamic_int8 != 0) {
    if (signature.kind < OpKind::kMatmul ||
        signature.kind > OpKind::kConvolution)
      throw std::invalid_argument(
          "dynamic_int8 is for a matmul, an inner product or a convolution");
    signature.algorithm = Algorithm::kDynamicInt8;
  }
  if (attributes.math != nullptr)
    signature.math = Named<MathMode>(attributes.math, "the math mode");
  if (attributes.direction != nullptr)
    signature.direction =
        Named<Direction>(attributes.direction, "the direction");
  if (attributes.activation != nullptr)
    signature.activation =
        Named<Algorithm>(attributes.activation, "the activation");
}

}  // namespace primcache::capi

primcache_status primcache_post_op_set_usual(primcache_post_op* post_op) {
  namespace capi = primcache::capi;
  return capi::Answer([&] {
    primcache_post_op filled =
        capi::Read(&capi::Needed(post_op, "the post-op"));
    const primcache::PostOp usual(
        capi::Named<primcache::Algorithm>(filled.algorithm, "the post-op"));
    filled.alpha = usual.desc().alpha;
    filled.beta = usual.desc().beta;
    capi::Write(filled, *post_op);
    return absl::OkStatus();
  });
}
