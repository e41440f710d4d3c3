#include <atomic>
#include <set>
#include <thread>

#include "primcache/prefetch.h"
#include "primcache/primcache.h"
#include "support/delaying.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::prefetch_test {
namespace {

using Loaded = absl::StatusOr<std::optional<std::vector<ConstTensor>>>;

// Batch n is a float image of n, n + 1, ... and one integer, n. It reuses its
// own buffers.
struct Numbered {
  BatchSource Source(int count) {
    return [this, count]() -> Loaded {
      if (calls == count) return std::nullopt;
      label[0] = calls++;
      std::iota(image.begin(), image.end(), static_cast<float>(label[0]));
      return std::vector<ConstTensor>{{image, {1, 2, 1, 3}}, {label, {1}}};
    };
  }

  std::atomic<int> calls{0};
  std::vector<float> image = std::vector<float>(6);
  std::vector<int32_t> label = {0};
};

std::vector<float> Floats(const Tensor& tensor) {
  const auto* const values = static_cast<const float*>(tensor.data());
  const size_t count = tensor.bytes() / sizeof(float);
  return {values, values + count};
}

TEST(Prefetch, ASlowConsumerGetsEachBatchOnceInOrderIntact) {
  Context context;
  Numbered numbered;
  PrefetchLoader loader(
      context, numbered.Source(100),
      {.depth = 2,
       .formats = {{.layout = Layout::ChannelsLast()}, {DataType::kF32}}});
  std::set<const void*> buffers;
  for (int number = 0; number < 100; ++number) {
    const auto batch = loader.Next();
    ASSERT_OK(batch);
    ASSERT_TRUE(batch->has_value());
    // Until the loader is as far ahead as it may go.
    while (numbered.calls < std::min(number + 3, 100))
      std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds(300));
    EXPECT_LE(numbered.calls, number + 3);
    const auto n = static_cast<float>(number);
    const PrefetchLoader::Batch tensors =
        batch->value_or(PrefetchLoader::Batch());
    ASSERT_EQ(Floats(tensors[0]),
              (std::vector{n, n + 3, n + 1, n + 4, n + 2, n + 5}));
    ASSERT_EQ(Floats(tensors[1]), std::vector{n});
    buffers.insert(tensors[0].data());
  }
  EXPECT_EQ(*loader.Next(), std::nullopt);
  EXPECT_EQ(*loader.Next(), std::nullopt);
  EXPECT_EQ(buffers.size(), 3);
}

TEST(Prefetch, ABufferIsNotReusedUnderQueuedWork) {
  Context context;
  Numbered numbered;
  std::vector<std::vector<float>> copies(100, std::vector<float>(6));
  const DeviceStream stream = DelayingStream();
  {
    PrefetchLoader loader(context, numbered.Source(100));
    auto copy = copies.begin();
    while (const auto batch = *loader.Next()) {
      const StreamScope scope(stream);
      ASSERT_OK(Reorder(context, (*batch)[0], {*copy++, {1, 2, 1, 3}}));
    }
  }
  for (int number = 0; number < 100; ++number)
    EXPECT_EQ(copies[number][5], number + 5);
}

TEST(Prefetch, AnErrorArrivesAtItsPlace) {
  Context context;
  const std::vector<float> values(2);
  const auto after_two = [&](const BatchSource& then) {
    int calls = 0;
    PrefetchLoader loader(context,
                          [&]() -> Loaded {
                            if (++calls > 2) return then();
                            return std::vector<ConstTensor>{{values, {2}}};
                          },
                          {.depth = 8});
    EXPECT_TRUE(loader.Next()->has_value());
    EXPECT_TRUE(loader.Next()->has_value());
    absl::Status status = loader.Next().status();
    EXPECT_EQ(loader.Next().status(), status);
    EXPECT_EQ(calls, 3);
    return status;
  };
  EXPECT_EQ(after_two([] { return absl::DataLossError("torn"); }),
            absl::DataLossError("torn"));
  EXPECT_FAILS(
      after_two([]() -> Loaded { throw std::runtime_error("thrown"); }),
      "thrown");
  EXPECT_FAILS(
      after_two([&] { return std::vector<ConstTensor>{{values, {3}}}; }),
      "batch 2", "tensor 0", "needs 12");
}

TEST(Prefetch, TakesViewsAndBatchesThatGrow) {
  Context context;
  std::vector<float> values(400);
  std::iota(values.begin(), values.end(), 0.F);
  int64_t rows = 0;
  PrefetchLoader loader(context, [&]() -> Loaded {
    if (rows == 40) return std::nullopt;
    return std::vector<ConstTensor>{
        {values, {rows++, 1}, Layout::Strided({10, 1})}};
  });
  std::vector<float> expected;
  while (const auto batch = *loader.Next()) {
    ASSERT_EQ(Floats((*batch)[0]), expected);
    expected.push_back(10 * static_cast<float>(expected.size()));
  }
  EXPECT_EQ(expected.size(), 40);
}

TEST(Prefetch, AnEmptySourceAndLeavingEarlyAreClean) {
  Context context;
  Numbered numbered;
  EXPECT_EQ(*PrefetchLoader(context, numbered.Source(0)).Next(), std::nullopt);
  EXPECT_TRUE(PrefetchLoader(context, numbered.Source(-1)).Next()->has_value());
  EXPECT_LE(numbered.calls, 3);
  EXPECT_FAILS(PrefetchLoader(context, nullptr).Next(), "source is empty");
  EXPECT_FAILS(PrefetchLoader(context, numbered.Source(1), {.depth = 0}).Next(),
               "depth is 0");
  EXPECT_FAILS(
      PrefetchLoader(context, numbered.Source(-1), {.formats = {{}, {}, {}}})
          .Next(),
      "2 tensors", "3 formats");
}

}  // namespace
}  // namespace primcache::test::prefetch_test
