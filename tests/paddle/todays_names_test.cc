// Handlers in the form that today's Paddle gives them, on a tensor of its kind.

#include <cmath>
#include <vector>

#include "primcache/paddle.h"
#include "primcache/primcache.h"
#include "primcache/profiler.h"
#include "support/scenario.h"
#include "support/shell.h"
#include "support/status.h"

namespace primcache::test::todays_names_test {
namespace {

using paddle::MemoryPointer;
using paddle::OneDNNContext;
using Desc = dnnl::memory::desc;
using Floats = std::vector<float>;
using Tag = dnnl::memory::format_tag;
constexpr auto kF32 = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

enum class Place { kNowhere, kHere };

struct Dense {
  template <typename T>
  const T* data() const {
    return values.data();
  }
  template <typename T>
  T* mutable_data(Place place, size_t bytes) {
    EXPECT_EQ(place, Place::kHere);
    values.resize(bytes / sizeof(T));
    return values.data();
  }
  void* mutable_data(Place place, DataType /*type*/, size_t bytes) {
    return mutable_data<float>(place, bytes);
  }
  Floats values;
};

Desc Row(int64_t size) { return {{size}, kF32, Tag::a}; }

class Scaling
    : public paddle::OneDNNHandlerNoCachingT<float, dnnl::eltwise_forward> {
 public:
  Scaling(const dnnl::engine& engine, Place place, float factor)
      : OneDNNHandlerNoCachingT(engine, place) {
    AcquireForwardPrimitiveDescriptor(kInference,
                                      dnnl::algorithm::eltwise_linear, Row(2),
                                      Row(2), factor, 0.0F);
  }
  using OneDNNHandlerNoCachingT::AcquireMemory;
};

Floats Scale(const OneDNNContext& dev_ctx, float factor) {
  const Dense x = {{1, -2}};
  Dense y;
  const Scaling handler(dev_ctx.GetEngine(), dev_ctx.GetPlace(), factor);
  handler.AcquireForwardPrimitive()->execute(
      OneDNNContext::tls().get_stream(),
      {{DNNL_ARG_SRC, *handler.AcquireSrcMemory(&x)},
       {DNNL_ARG_DST, *handler.AcquireDstMemory(&y)}});
  return y.values;
}

template <typename T>
class Keyed : public paddle::OneDNNHandlerT<T, dnnl::matmul> {
  using Base = paddle::OneDNNHandlerT<T, dnnl::matmul>;

 public:
  explicit Keyed(const OneDNNContext& dev_ctx)
      : Base(dev_ctx, dev_ctx.GetEngine(), Place::kHere, "keyed") {
    const Desc square({2, 2}, kF32, Tag::ab);
    if (!this->isCached())
      this->AcquireForwardPrimitiveDescriptor(square, square, square);
  }
  using Base::AcquireMemory;
  using Base::AcquireMemoryFromPrimitive;
  using Base::AcquireMemoryWithReorder;
  using Base::CacheMemory;
  using Base::key_;
};

// Of a 2x2 matrix.
Floats ValuesOf(const MemoryPointer& memory) {
  const auto* values = static_cast<const float*>(memory->get_data_handle());
  return {values, values + 4};
}

class TodaysPaddle : public testing::Test {
 protected:
  void TearDown() override {
    OneDNNContext::ClearDnnAttr();
    OneDNNContext::tls().set_cur_onednn_session_id(
        paddle::OneDNNContextThreadLocals::kONEDNNSessionID_Default);
  }
  Context context_;
  const OneDNNContext dev_ctx_{context_, Place::kHere};
};

TEST_F(TodaysPaddle, AHandlerWithNoKeyIsCountedAndProfiledButNeverCached) {
  ASSERT_OK(Profiler::Instance().Start());
  EXPECT_EQ(Scale(dev_ctx_, 2), (Floats{2, -4}));
  EXPECT_EQ(Scale(dev_ctx_, 3), (Floats{3, -6}));
  const absl::StatusOr<Trace> trace = Profiler::Instance().Stop();
  ASSERT_OK(trace);
  const Folder folder;
  ASSERT_OK(trace->Save(folder.Path("trace.json")));
  EXPECT_TRUE(Contains(folder.Read("trace.json"), "no key"));
  const Stats stats = context_.GetStats();
  EXPECT_EQ(stats.total.misses, 2);
  EXPECT_EQ(stats.total.compiles, 2);
  EXPECT_EQ(stats.primitives, 0);
  ASSERT_OK(context_.SaveSnapshot(folder.Path("snapshot.json")));
  EXPECT_TRUE(Contains(folder.Read("snapshot.json"), "it has no key"));
}

TEST_F(TodaysPaddle, AHandlerWithNoKeyRefusesAForeignEngineAndASuffix) {
  const Scaling handler(dev_ctx_.GetEngine(), Place::kHere, 1);
  EXPECT_THROW(handler.AcquireMemory("@x"), paddle::Error);
  EXPECT_THROW(Scaling({dnnl::engine::kind::cpu, 0}, Place::kHere, 1),
               paddle::Error);
}

TEST_F(TodaysPaddle, TheCurrentContextIsNeverOneThatHasGone) {
  {
    Context other;
    const OneDNNContext gone(other, Place::kHere);
    EXPECT_EQ(Scale(gone, 2), (Floats{2, -4}));
    EXPECT_EQ(&OneDNNContext::Current(), &gone);
  }
  EXPECT_EQ(&OneDNNContext::Current().context(), &DefaultContext());
  EXPECT_EQ(context_.GetStats().total.compiles, 0);
}

TEST_F(TodaysPaddle, ASuffixNamesAMemoryObjectOfThisThread) {
  OneDNNContext::tls().set_cur_onednn_session_id(7);
  const Keyed<float> handler(dev_ctx_);
  const MemoryPointer memory =
      handler.AcquireMemoryFromPrimitive(Row(4), "@scratch");
  EXPECT_EQ(handler.AcquireMemoryFromPrimitive(Row(4), "@scratch"), memory);
  EXPECT_EQ(Keyed<float>(dev_ctx_).AcquireMemory("@scratch"), memory);
  EXPECT_EQ(handler.AcquireMemoryFromPrimitive(Row(9), std::string("@scratch"))
                ->get_desc(),
            Row(9));
  EXPECT_EQ(handler.AcquireMemory("@other"), nullptr);
  handler.CacheMemory("@other", memory);
  EXPECT_EQ(handler.AcquireMemoryFromPrimitive("@other"), memory);

  char bytes[16] = {};
  EXPECT_EQ(
      handler.AcquireMemoryFromPrimitive(Row(4), bytes)->get_data_handle(),
      bytes);
  for (char* data : {bytes, bytes + 8})
    EXPECT_EQ(handler.AcquireMemoryFromPrimitive(Row(2), data, "@user")
                  ->get_data_handle(),
              data);

  OnThreads(1, [&](int) {
    OneDNNContext::tls().set_cur_onednn_session_id(7);
    const Keyed<float> theirs(dev_ctx_);
    EXPECT_EQ(theirs.AcquireMemory("@scratch"), nullptr);
    EXPECT_NE(theirs.key_, handler.key_);
  });
  EXPECT_EQ(context_.GetStats().total.compiles, 1);
}

TEST_F(TodaysPaddle, AReorderCanRearrangeScaleAndPersist) {
  if (context_.device().asynchronous()) GTEST_SKIP() << "it reads host memory";
  const Floats values = {1, 2, 3, 4};
  const Desc rows({2, 2}, kF32, Tag::ab);
  const Desc columns({2, 2}, kF32, Tag::ba);
  const Keyed<int8_t> handler(dev_ctx_);
  const MemoryPointer scaled = handler.AcquireMemoryWithReorder(
      columns, rows, values.data(), "@weights", /*is_persistent=*/true, {},
      {10, 100}, 1);
  EXPECT_EQ(ValuesOf(scaled), (Floats{10, 30, 200, 400}));
  EXPECT_EQ(handler.AcquireMemory("@weights_target"), scaled);
  const auto negated = [](const float* given) {
    const auto made = std::make_shared<Floats>(
        Floats{-given[0], -given[1], -given[2], -given[3]});
    return std::shared_ptr<float>(made, made->data());
  };
  EXPECT_EQ(ValuesOf(handler.AcquireMemoryWithReorder<float>(
                rows, rows, values.data(), "@src", false, negated)),
            (Floats{-1, -2, -3, -4}));
  EXPECT_EQ(handler.AcquireMemory("@src_target"), nullptr);
}

TEST_F(TodaysPaddle, TheReorderHandlerIsCachedUnlessItHasAttributes) {
  Floats values = {1, 2, 3, 4, 5, 6};
  const paddle::ReorderOneDNNHandler handler({2, 3}, DataType::kF32, kF32,
                                             dev_ctx_.GetEngine());
  const MemoryPointer from = handler.AcquireSrcMemory(Tag::ab, values.data());
  auto& stream = OneDNNContext::tls().get_stream();
  Dense out;
  const MemoryPointer to =
      handler.AcquireDstMemory(&out, Tag::ba, dev_ctx_.GetPlace());
  for (int i = 0; i < 2; ++i)
    handler.AcquireReorder(to, from)->execute(stream, *from, *to);
  EXPECT_EQ(out.values, (Floats{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(context_.GetStats().total.compiles, 1);

  for (const float factor : {1.0F, -2.0F}) {
    dnnl::post_ops sum;
    sum.append_sum(factor);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(sum);
    handler.AcquireReorder(to, from, attributes)->execute(stream, *from, *to);
  }
  EXPECT_EQ(out.values, (Floats{-3, -12, -6, -15, -9, -18}));

  const MemoryPointer part = handler.AcquireSubmemory({1, 2}, {1, 1}, from);
  const MemoryPointer slice =
      handler.AcquireDstMemory(&out, {1, 2}, Tag::ab, Place::kHere);
  handler.AcquireReorder(slice, part)->execute(stream, *part, *slice);
  EXPECT_EQ(out.values, (Floats{5, 6}));
}

TEST_F(TodaysPaddle, APlainPrimitiveRunsOnTheStreamOfAnyEngine) {
  Context adopted({.device = *AdoptEngine({dnnl::engine::kind::cpu, 0})});
  const OneDNNContext other(adopted);
  for (const OneDNNContext* dev_ctx : {&dev_ctx_, &other, &dev_ctx_}) {
    Floats x = {1, 2};
    Floats y(2);
    dnnl::memory from(Row(2), dev_ctx->GetEngine(), x.data());
    dnnl::memory to(Row(2), OneDNNContext::tls().get_engine(), y.data());
    auto& stream = OneDNNContext::tls().get_stream();
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    EXPECT_EQ(y, x);
  }
}

TEST_F(TodaysPaddle, AKeyTellsDescriptorsApart) {
  const auto key = [&](const Desc& desc) {
    return CreateKey(dev_ctx_, 1, desc, "x");
  };
  const Desc image({1, 16, 2, 2}, kF32, Tag::nchw);
  EXPECT_EQ(key(image), key({{1, 16, 2, 2}, kF32, Tag::abcd}));
  for (const Tag tag : {Tag::nhwc, Tag::nChw8c, Tag::any})
    EXPECT_NE(key(image), key({{1, 16, 2, 2}, kF32, tag}));
  EXPECT_NE(key(image.submemory_desc({1, 8, 2, 2}, {0, 0, 0, 0})),
            key(image.submemory_desc({1, 8, 2, 2}, {0, 8, 0, 0})));
}

TEST_F(TodaysPaddle, AnActivationComesFromTheThreadsAttributes) {
  dnnl::post_ops post_ops;
  AppendActivation(dev_ctx_, post_ops);
  EXPECT_EQ(post_ops.len(), 0);
  EXPECT_THROW(OneDNNContext::GetDnnAttr("fuse_beta"), paddle::Error);
  OneDNNContext::SetDnnAttr("fuse_activation", "relu6");
  OneDNNContext::SetDnnAttr("fuse_beta", 6.0F);
  AppendActivation(dev_ctx_, post_ops);
  dnnl::algorithm algorithm = {};
  float alpha = -1;
  float beta = -1;
  post_ops.get_params_eltwise(0, algorithm, alpha, beta);
  EXPECT_EQ(algorithm, dnnl::algorithm::eltwise_clip);
  EXPECT_EQ((Floats{alpha, beta}), (Floats{0, 6}));
  OnThreads(1,
            [](int) { EXPECT_FALSE(OneDNNContext::HasDnnAttr("fuse_beta")); });
}

}  // namespace
}  // namespace primcache::test::todays_names_test
