#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "primcache/custom.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::custom_test {
namespace {

// y = factor * x, over four floats.
auto Scaling(float factor) {
  return [factor](const dnnl::engine& engine,
                  dnnl::primitive_attr& attributes) {
    const dnnl::memory::desc four({4}, dnnl::memory::data_type::f32,
                                  dnnl::memory::format_tag::a);
    return dnnl::eltwise_forward::primitive_desc(
        engine, dnnl::prop_kind::forward_inference,
        dnnl::algorithm::eltwise_linear, four, four, factor, 0.0F, attributes);
  };
}

// What the primitive makes of 1.
float Apply(Context& context, const absl::StatusOr<Primitive>& primitive) {
  EXPECT_OK(primitive);
  const float src[4] = {1, 1, 1, 1};
  float dst[4] = {};
  EXPECT_OK(primitive->Execute(context, {{DNNL_ARG_SRC, src, sizeof(src)},
                                         {DNNL_ARG_DST, dst, sizeof(dst)}}));
  return dst[3];
}

TEST(CallerMade, IsCachedByItsKey) {
  Context context;
  EXPECT_EQ(Apply(context, GetPrimitive(context, "a", Scaling(2))), 2);
  EXPECT_EQ(Apply(context, GetPrimitive(context, "a", Scaling(3))), 2);
  EXPECT_EQ(
      Apply(context, GetPrimitive(context, std::string("a\0", 2), Scaling(4))),
      4);
  EXPECT_EQ(context.GetStats().by_kind.at(OpKind::kCustom).hits, 1);
}

TEST(CallerMade, EqualKeysInOtherSessionsStayApart) {
  Context context;
  for (int turn = 0; turn < 6; ++turn) {
    const SessionScope scope(turn % 3 - 1);
    const auto factor = static_cast<float>(turn % 3);
    EXPECT_EQ(Apply(context, GetPrimitive(context, "layer", Scaling(factor))),
              factor);
  }
  EXPECT_EQ(context.GetStats().total.compiles, 3);
}

TEST(CallerMade, AHandleOutlivesItsEntryThreadAndContext) {
  absl::StatusOr<Primitive> primitive;
  {
    Context first;
    OnThreads(1,
              [&](int) { primitive = GetPrimitive(first, "a", Scaling(2)); });
    first.Clear();
  }
  Context second;
  OnThreads(4, [&](int) { EXPECT_EQ(Apply(second, primitive), 2); });
}

TEST(CallerMade, AFailureIsReportedAndNotCached) {
  Context context;
  const auto throws = [](auto&, auto&) -> dnnl::primitive_desc_base {
    throw std::runtime_error("no luck");
  };
  EXPECT_FAILS(GetPrimitive(context, "a", throws), "primitive \"a\": no luck");
  EXPECT_EQ(Apply(context, GetPrimitive(context, "a", Scaling(2))), 2);
}

TEST(CallerMade, ALibraryScratchpadIsRefused) {
  Context context;
  const auto ignores_attributes = [](const dnnl::engine& engine, auto&) {
    dnnl::primitive_attr own;
    return Scaling(2)(engine, own);
  };
  EXPECT_FAILS(GetPrimitive(context, "a", ignores_attributes),
               "user scratchpad");
}

TEST(CallerMade, ArgumentsAreChecked) {
  Context context;
  const Primitive primitive = *GetPrimitive(context, "a", Scaling(2));
  float values[4] = {};
  const Argument src(DNNL_ARG_SRC, values, 16);
  EXPECT_FAILS(primitive.Execute(context, {src, {DNNL_ARG_DST, values, 12}}),
               "has 12 bytes but needs 16");
  EXPECT_FAILS(primitive.Execute(context, {src, {DNNL_ARG_DST, nullptr, 16}}),
               "null");
  EXPECT_FAILS(primitive.Execute(context, {src}), "invalid_arguments");
  const dnnl::memory other(
      {{2}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::a},
      dnnl::engine(dnnl::engine::kind::cpu, 0));
  EXPECT_FAILS(primitive.Execute(context, {src, {DNNL_ARG_DST, other}}),
               "another type, shape or layout");
}

TEST(CallerMade, ALentMemoryObjectIsTheCallersToPoint) {
  Context context;
  const Primitive primitive = *GetPrimitive(context, "a", Scaling(2));
  const dnnl::memory src = primitive.ArgumentMemory(DNNL_ARG_SRC);
  float values[4] = {5, 5, 5, 5};
  float dst[4] = {};
  const auto run = [&] {
    return primitive.Execute(
        context, {{DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst, sizeof(dst)}});
  };
  EXPECT_FAILS(run(), "is null");
  src.set_data_handle(values);
  EXPECT_EQ(Apply(context, primitive), 2);
  ASSERT_OK(run());
  EXPECT_EQ(dst[0], 10);
}

TEST(CallerMade, AFactoryMayUseTheCacheButNotItsOwnKey) {
  for (size_t capacity : {0, 8}) {
    Context context({.capacity = capacity});
    const auto nested = [&](const dnnl::engine& engine,
                            dnnl::primitive_attr& attributes) {
      EXPECT_TRUE(RunMatmul(context));
      EXPECT_FAILS(GetPrimitive(context, "a", Scaling(3)), "its own key");
      return Scaling(2)(engine, attributes);
    };
    EXPECT_EQ(Apply(context, GetPrimitive(context, "a", nested)), 2);
  }
}

TEST(CallerMade, FactoriesThatNeedEachOtherDoNotDeadlock) {
  Context context;
  std::latch both_compiling(2);
  OnThreads(2, [&](int thread) {
    const auto factory = [&](const dnnl::engine& engine,
                             dnnl::primitive_attr& attributes) {
      both_compiling.arrive_and_wait();
      EXPECT_OK(GetPrimitive(context, thread == 0 ? "b" : "a", Scaling(2)));
      return Scaling(2)(engine, attributes);
    };
    EXPECT_OK(GetPrimitive(context, thread == 0 ? "a" : "b", factory));
  });
}

TEST(CallerMade, ACompileThatBeganBeforeAClearOrDropIsNotCached) {
  for (bool clear : {true, false}) {
    Context context;
    const SessionScope scope(7);
    const auto interrupted = [&](const dnnl::engine& engine,
                                 dnnl::primitive_attr& attributes) {
      std::thread([&] {
        clear ? context.Clear() : context.DropSession(7);
      }).join();
      return Scaling(2)(engine, attributes);
    };
    EXPECT_EQ(Apply(context, GetPrimitive(context, "a", interrupted)), 2);
    EXPECT_EQ(context.GetStats().primitives, 0);
    EXPECT_EQ(Apply(context, GetPrimitive(context, "a", Scaling(3))), 3);
  }
}

}  // namespace
}  // namespace primcache::test::custom_test
