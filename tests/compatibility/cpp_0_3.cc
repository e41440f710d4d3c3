// A program written against what 0.3 added. Later releases must build and pass
// it unchanged.

#include <cmath>
#include <cstdio>
#include <iostream>
#include <memory>
#include <vector>

#include "primcache/execute.h"
#include "primcache/paddle.h"
#include "primcache/primcache.h"

namespace {

using namespace primcache;  // NOLINT(google-build-using-namespace)
using Floats = std::vector<float>;

int failures = 0;

#define CHECK(...)                      \
  if (!(__VA_ARGS__) && ++failures > 0) \
  std::cerr << __LINE__ << ": " #__VA_ARGS__ "\n"

Stats RunLengths(const Options& options) {
  Context context(options);
  for (int64_t length = 2; length < 22; ++length) {
    Floats x(length, -3);
    CHECK(Eltwise(context, {x, {length}}, {x, {length}}, Algorithm::kAbs).ok());
    CHECK(x == Floats(length, 3));
  }
  return context.GetStats();
}

void UseShapes() {
  CHECK(ParseShapes("adaptive").value_or(Shapes::kExact) == Shapes::kAdaptive);
  CHECK(!ParseShapes("round").ok());
  CHECK(RunLengths({.shapes = Shapes::kExact}).total.compiles == 20);
  for (Shapes shapes : {Shapes::kShared, Shapes::kAdaptive}) {
    const Stats stats = RunLengths({.shapes = shapes});
    const ShapeStats& sharing = stats.shapes;
    CHECK(stats.total.compiles < 5 && sharing.shared_plans == 20);
    CHECK(sharing.promotions == 0 && sharing.unshared.empty());
    CHECK(!stats.reference_calls.contains("no such kernel"));
  }
  Context context({.shapes = Shapes::kShared});
  const Description description =
      Describe(context, ParseSignature(
                            "eltwise src=f32:9 dst=f32:9 algorithm=eltwise_abs")
                            .value_or(Signature()))
          .value_or(Description());
  CHECK(!description.pieces.empty() && description.why_not_shared.empty());
}

void UseTrials() {
  const Stats stats = RunLengths({.verify_kernels = true});
  const VerifyStats& trials = stats.verification;
  CHECK(trials.forms > 0 && trials.time.count() > 0);
  CHECK(trials.wrong >= trials.passed_over.size());
  for (const VerifyStats::PassedOver& kernel : trials.passed_over)
    CHECK(!kernel.implementation.empty() && !kernel.signature.empty());
  CHECK(stats.sizes_learnt < 20);
  CHECK(RunLengths({.verify_kernels = false}).verification.forms == 0);
}

void UseAttention() {
  Context context;
  const Floats ones(3, 1);
  const Floats values = {2, 4, 100};
  const std::vector<uint8_t> seen = {1, 1, 0};
  Floats result(3);
  const AttentionOptions options = {
      .mask = {seen, {3}}, .causal = true, .scale = 1};
  CHECK(Attention(context, {ones, {3, 1}}, {ones, {3, 1}}, {values, {3, 1}},
                  {result, {3, 1}}, options)
            .ok());
  CHECK(result == Floats{2, 3, 3});
  const Signature op = ParseSignature(
                           "attention src=f32:3x1 key=f32:3x1 value=f32:3x1 "
                           "dst=f32:3x1 mask=u8:3 algorithm=causal")
                           .value_or(Signature());
  CHECK(op.kind == OpKind::kAttention && op.algorithm == Algorithm::kCausal);
  CHECK(op.Find(Arg::kKey) && op.Find(Arg::kValue) && op.Find(Arg::kMask));
}

// In dynamic int8, on weights that are handed over.
WeightStats UseWeights(const char* path) {
  Context context({.packed_file = path});
  const Floats values(4096, 0.5F);
  const auto bytes = std::make_shared<std::vector<int8_t>>(4096);
  Floats scales(64);
  Floats result(64);
  CHECK(
      QuantizeWeights({values, {64, 64}}, 1, {*bytes, {64, 64}}, {scales, {64}})
          .ok());
  const Weights weights = Weights::HandOver({*bytes, {64, 64}}, bytes);
  CHECK(Matmul(context, {values, {1, 64}}, weights, {result, {1, 64}},
               {.quantization = {.weights_scale = {scales, {64}}},
                .dynamic_int8 = true})
            .ok());
  CHECK(std::abs(result[63] - 16) < 0.01);
  CHECK(Name(Algorithm::kDynamicInt8) == "dynamic_int8");
  CHECK(context.SavePackedWeights().ok());
  return context.GetStats().weights;
}

struct Dense {
  template <typename T>
  const T* data() const {
    return values.data();
  }
  template <typename T>
  T* mutable_data(int /*place*/, size_t bytes) {
    values.resize(bytes / sizeof(T));
    return values.data();
  }
  Floats values;
};

struct Abs : paddle::OneDNNHandlerNoCachingT<float, dnnl::eltwise_forward> {
  Abs(const paddle::OneDNNContext& dev_ctx, const dnnl::memory::desc& desc)
      : OneDNNHandlerNoCachingT(dev_ctx.GetEngine(), dev_ctx.GetPlace()) {
    AcquireForwardPrimitiveDescriptor(dnnl::prop_kind::forward_inference,
                                      dnnl::algorithm::eltwise_abs, desc, desc);
  }
};

void UseTodaysPaddle() {
  Context context;
  const paddle::OneDNNContext dev_ctx(context, /*place=*/1);
  auto& locals = paddle::OneDNNContext::tls();
  locals.set_cur_onednn_session_id(
      paddle::OneDNNContextThreadLocals::kONEDNNSessionID_Default);
  const dnnl::memory::desc desc({2}, dnnl::memory::data_type::f32,
                                dnnl::memory::format_tag::a);
  const Dense x = {{-1, 2}};
  Dense y;
  const Abs handler(dev_ctx, desc);
  const dnnl::stream& stream = locals.get_stream();
  handler.AcquireForwardPrimitive()->execute(
      stream, {{DNNL_ARG_SRC, *handler.AcquireSrcMemory(&x)},
               {DNNL_ARG_DST, *handler.AcquireDstMemory(&y)}});
  CHECK(y.values == Floats{1, 2});
  CHECK(dev_ctx.Alloc<float>(&y, 8) == y.values.data());
  CHECK(CreateKey(dev_ctx, desc) != CreateKey(dev_ctx, desc.reshape({1, 2})));
  CHECK(MakePrimitive(context, [&](const dnnl::engine& engine,
                                   dnnl::primitive_attr& attributes) {
          return dnnl::reorder::primitive_desc(engine, desc, engine, desc,
                                               attributes);
        }).ok());
  CHECK(context.GetStats().total.compiles == 2);
}

}  // namespace

int main() {
  UseTodaysPaddle();
  UseAttention();
  std::remove("cpp_0_3.packed");
  const WeightStats first = UseWeights("cpp_0_3.packed");
  const WeightStats second = UseWeights("cpp_0_3.packed");
  std::remove("cpp_0_3.packed");
  // An asynchronous device maps no file, and shares no size that needs padding.
  if (!Context().device().asynchronous()) {
    CHECK(second.packs == 0 && second.mapped_bytes == first.kept_bytes);
    UseShapes();
  }
  UseTrials();
  return failures;
}
