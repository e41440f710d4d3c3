// Weights that are handed over, and packed weights in a file.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "primcache/primcache.h"
#include "primcache/profiler.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/shell.h"
#include "support/status.h"
#include "weights/packed_file.h"

namespace primcache::test::held_once_test {
namespace {

constexpr int64_t kSide = 32;
constexpr size_t kBytes = kSide * kSide * 9 * sizeof(float);

// A 3x3 filter, which every CPU packs. It is spoilt when it is let go of.
struct Filter {
  explicit Filter(int seed, bool hand_over = true) {
    Sampler random(seed);
    values = random.Plain(Shape{kSide, kSide, 3, 3}).Read();
    floats.assign(values.values.begin(), values.values.end());
    const ConstTensor tensor(floats, values.shape);
    weights = hand_over ? Weights::HandOver(tensor, Owner()) : Weights(tensor);
  }
  std::shared_ptr<const void> Owner() {
    return {this, [](Filter* own) {
              std::ranges::fill(own->floats, 1e9F);
              ++own->releases;
            }};
  }

  testing::AssertionResult Run(Context& context, bool backward = false) const {
    Sampler random(0);
    Sample& src = random.Plain(random.Values({1, kSide, 4, 4}), DataType::kF32,
                               Layout::Tag("acdb"));
    const reference::Window window = {{1, 1}, {1, 1}, {0, 0}, {0, 0}};
    const Array expected =
        (backward ? reference::Deconvolution : reference::Convolution)(
            src.Read(), values, window, 1);
    Sample& dst = random.Plain(Array(expected.shape), DataType::kF32,
                               Layout::Tag("acdb"));
    const absl::Status status = (backward ? Deconvolution : Convolution)(
        context, src, weights, dst, {});
    return status.ok() ? dst.Matches(expected) : IsOk(status);
  }

  Array values;
  std::vector<float> floats;
  int releases = 0;
  Weights weights;
};

TEST(HandOver, FreesTheValuesOncePackedAndNeverLosesThatCopy) {
  Filter filter(1);
  Context context({.weight_budget_bytes = 0});
  EXPECT_EQ(filter.releases, 0);
  EXPECT_TRUE(filter.Run(context));
  EXPECT_EQ(filter.releases, 1);
  context.Clear();
  context.SetWeightBudget(kUnlimited);
  EXPECT_TRUE(filter.Run(context));
  const WeightStats stats = context.GetStats().weights;
  EXPECT_EQ(stats.packs, 1U);
  EXPECT_EQ(stats.bytes, 0U);
  EXPECT_GE(stats.kept_bytes, kBytes);
  Context other;
  EXPECT_TRUE(filter.Run(other));
  EXPECT_EQ(other.GetStats().weights.packs, 0U);
}

TEST(HandOver, OtherLayoutsAndComparisonsComeFromThePackedCopy) {
  Filter filter(2);
  Context context;
  EXPECT_TRUE(filter.Run(context));
  ASSERT_EQ(filter.releases, 1);
  ASSERT_OK(context.SetCompare({.enabled = true}));
  EXPECT_TRUE(filter.Run(context, /*backward=*/true));
  // As rows of features, the kernel wants yet another layout, or none.
  Sampler random(0);
  Sample& src = random.Plain(Shape{2, kSide, 3, 3});
  Sample& dst = random.Output({2, kSide});
  ASSERT_OK(InnerProduct(context, src, filter.weights, dst));
  EXPECT_TRUE(dst.Matches(reference::InnerProduct(src.Read(), filter.values)));
  EXPECT_EQ(context.GetStats().comparisons.compared, 2U);
  EXPECT_EQ(context.GetStats().comparisons.mismatched, 0U);
}

TEST(HandOver, AnUpdateIsHandedOverTooAndThreadsMayRace) {
  Filter filter(3);
  Context context;
  EXPECT_TRUE(filter.Run(context));
  filter.values = Filter(4).values;
  std::ranges::copy(Filter(4, false).floats, filter.floats.begin());
  ASSERT_OK(filter.weights.Update({filter.floats, filter.values.shape},
                                  filter.Owner()));
  OnThreads(4,
            [&](int thread) { EXPECT_TRUE(filter.Run(context, thread % 2)); });
  context.Clear();
  EXPECT_EQ(filter.releases, 2);
}

TEST(HandOver, AgreesForInt8WeightsThatAreStoredWithMore) {
  ForEachSeed(12, [](Sampler& random, Context& context) {
    Array values = random.Values({24, 16, 1, 1}, -30, 30);
    for (double& value : values.values) value = 2 * std::round(value);
    Sample& stored = random.Plain(values, DataType::kS8);
    const Tensor tensor = stored.tensor();
    const Weights weights = Weights::HandOver(
        tensor, {tensor.data(), [bytes = tensor.bytes()](void* data) {
                   std::fill_n(static_cast<char*>(data), bytes, 99);
                 }});
    for (int call = 0; call < 3; ++call) {
      Sample& src = random.Input(random.Values({1, 16, 3, 3}, 0, 9),
                                 random.Pick({DataType::kS8, DataType::kU8}));
      Sample& dst = random.Output({1, 24, 3, 3});
      ASSERT_OK(Convolution(context, src, weights, dst));
      EXPECT_TRUE(dst.Matches(reference::Convolution(
          src.Read(), values, {{1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1)));
    }
  });
}

TEST(HandOver, PackingShowsInTheProfilersTable) {
  const Filter filter(5);
  Context context;
  ASSERT_OK(Profiler::Instance().Start());
  EXPECT_TRUE(filter.Run(context));
  EXPECT_TRUE(Contains(Profiler::Instance().Stop()->Table(), "KiB of weights"));
}

class PackedFile : public testing::Test {
 protected:
  // A process's life: it runs one filter, and saves.
  WeightStats Serve(int seed, bool saves = true) {
    errors_.clear();
    Context context({.on_file_error =
                         [&](const absl::Status& error) {
                           errors_.emplace_back(error.message());
                         },
                     .packed_file = path_});
    const Filter filter(seed, /*hand_over=*/seed % 2 == 0);
    EXPECT_TRUE(filter.Run(context));
    EXPECT_TRUE(!saves || IsOk(context.SavePackedWeights()));
    return context.GetStats().weights;
  }
  // The next process is told once, packs and mends the file.
  void ExpectPackedAgain(int seed, std::string_view phrase) {
    EXPECT_EQ(Serve(seed).packs, 1U) << phrase;
    ASSERT_EQ(errors_.size(), 1U) << phrase;
    EXPECT_TRUE(Contains(errors_[0], path_));
    EXPECT_TRUE(Contains(errors_[0], phrase));
    EXPECT_EQ(Serve(seed).packs, 0U) << phrase;
    EXPECT_TRUE(errors_.empty());
  }

  const Folder folder_;
  const std::string path_ = folder_.Path("packed");
  std::vector<std::string> errors_;
};

TEST_F(PackedFile, IsMappedInPlaceOfPackingAndIsNotWrittenTwice) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  for (int seed : {1, 2}) {
    std::filesystem::remove(path_);
    EXPECT_EQ(Serve(seed).packs, 1U);
    EXPECT_TRUE(errors_.empty());
    std::filesystem::last_write_time(path_, {});
    const WeightStats stats = Serve(seed);
    EXPECT_EQ(stats.packs + stats.bytes + stats.kept_bytes, 0U);
    EXPECT_GE(stats.mapped_bytes, kBytes);
    EXPECT_TRUE(errors_.empty());
    EXPECT_EQ(std::filesystem::last_write_time(path_),
              std::filesystem::file_time_type());
  }
}

TEST_F(PackedFile, OneThatIsStaleForeignOrDamagedIsPackedAgain) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  Serve(1);
  ExpectPackedAgain(2, "is stale");
  const std::string good = folder_.Read("packed");
  const auto changed = [&](size_t at, char value) {
    std::string text = good;
    text.at(at) = value;
    folder_.Write("packed", text);
  };
  changed(good.size() - 1, static_cast<char>(~good.back()));
  ExpectPackedAgain(2, "is damaged");
  changed(good.find("\"isa\":") + 7, '?');
  ExpectPackedAgain(2, "was made for");
  changed(good.find("\"onednn\":") + 10, '9');
  ExpectPackedAgain(2, "was made for");
  changed(good.find("\"bytes\":") + 8, '-');
  ExpectPackedAgain(2, "cut short");
  changed(good.find('['), '(');
  ExpectPackedAgain(2, "damaged header");
  changed(good.find('\n') - 1, '2');
  ExpectPackedAgain(2, "format");
  for (size_t size : {size_t{0}, size_t{9}, size_t{60}, good.size() - 1}) {
    folder_.Write("packed", good.substr(0, size));
    ExpectPackedAgain(2, "cut short");
  }
}

TEST_F(PackedFile, GetsTheKeptCopiesThatHaveLeftTheCache) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  Context context({.packed_file = path_});
  auto filter = std::make_unique<Filter>(2);
  const Filter plain(3, /*hand_over=*/false);
  EXPECT_TRUE(filter->Run(context));
  EXPECT_TRUE(plain.Run(context));
  context.SetWeightBudget(0);
  EXPECT_GE(context.GetStats().weights.kept_bytes, kBytes);
  context.Clear();
  EXPECT_GE(context.GetStats().weights.kept_bytes, kBytes);
  ASSERT_OK(context.SavePackedWeights());
  EXPECT_EQ(Serve(2).packs, 0U);
  filter.reset();
  EXPECT_EQ(context.GetStats().weights.kept_bytes, 0U);
}

TEST_F(PackedFile, IsWrittenAgainIfItWasReplacedSinceTheLastSave) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  Context context({.packed_file = path_});
  const Filter filter(1);
  EXPECT_TRUE(filter.Run(context));
  ASSERT_OK(context.SavePackedWeights());
  const std::string good = folder_.Read("packed");
  for (const std::string& bad :
       {good.substr(0, 100), good.substr(0, good.size() - 2) + "??"}) {
    std::filesystem::rename(folder_.Write("new", bad), path_);
    ASSERT_OK(context.SavePackedWeights());
    EXPECT_TRUE(folder_.Read("packed") == good);
  }
}

TEST_F(PackedFile, KeepsTheWeightsOfModelsThatSaveAtOnce) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  OnThreads(4, [&](int model) {
    Context context(
        {.on_file_error = [](const absl::Status&) {}, .packed_file = path_});
    const Filter filter(model);
    EXPECT_TRUE(filter.Run(context));
    EXPECT_OK(context.SavePackedWeights());
  });
  for (int model = 0; model < 4; ++model) EXPECT_EQ(Serve(model).packs, 0U);
}

TEST_F(PackedFile, DropsWeightsThatEightSavesHaveLacked) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  for (int version = 1; version <= 9; ++version) Serve(version);
  EXPECT_EQ(Serve(2, /*saves=*/false).packs, 0U);
  EXPECT_EQ(Serve(1, /*saves=*/false).packs, 1U);

  // One context's saves count once for others' weights, and each for its own.
  Context context(
      {.on_file_error = [](const absl::Status&) {}, .packed_file = path_});
  for (int version = 10; version <= 18; ++version) {
    const Filter filter(version);
    EXPECT_TRUE(filter.Run(context));
    ASSERT_OK(context.SavePackedWeights());
  }
  for (int kept : {3, 11}) EXPECT_EQ(Serve(kept, /*saves=*/false).packs, 0U);
  for (int gone : {2, 10}) EXPECT_EQ(Serve(gone, /*saves=*/false).packs, 1U);
}

TEST_F(PackedFile, AndTheDumpFolderStayWhereTheyWereWhenTheProcessMoves) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  const std::filesystem::path home = std::filesystem::current_path();
  std::filesystem::current_path(folder_.Path(""));
  Context context({.dump = DumpOptions{.level = 3,
                                       .directory = "dumps",
                                       .sink = [](auto&&...) {}},
                   .packed_file = "packed"});
  std::filesystem::current_path(home);
  const Filter filter(2);
  EXPECT_TRUE(filter.Run(context));
  ASSERT_OK(context.SavePackedWeights());
  EXPECT_EQ(Serve(2).packs, 0U);
  EXPECT_TRUE(std::filesystem::exists(folder_.Path("dumps")));
}

TEST_F(PackedFile, AnotherSortOfFileIsNeverOverwritten) {
  folder_.Write("packed", "a model");
  EXPECT_EQ(Serve(1, /*saves=*/false).packs, 1U);
  ASSERT_EQ(errors_.size(), 1U);
  const auto quiet = [](const absl::Status&) {};
  EXPECT_FAILS(Context({.on_file_error = quiet, .packed_file = path_})
                   .SavePackedWeights(),
               "not a file of packed weights", "left as it is");
  EXPECT_EQ(folder_.Read("packed"), "a model");
  EXPECT_FAILS(
      Context({.on_file_error = quiet, .packed_file = folder_.Path("")})
          .SavePackedWeights(),
      "not a plain file");
  EXPECT_FAILS(Context().SavePackedWeights(), "packed_file");
}

// Made by the program in docs/weights.md, with 16 channels, on AVX2.
// Which layout an op wants depends on the CPU, so the copy is asked for by
// name.
TEST_F(PackedFile, OfVersion1IsRead) {
  constexpr size_t kHeaderBytes = 4096;
  Serve(2);
  const auto maker = [](const std::string& file) {
    const size_t start = file.find(R"("maker")");
    return file.substr(start, file.find('\n', start) - start);
  };
  std::string file = Shell("cat " + Fixture("version_1.packed")).out;
  // As if this machine had made it.
  std::string header =
      absl::StrReplaceAll(file.substr(0, kHeaderBytes),
                          {{maker(file), maker(folder_.Read("packed"))}});
  header.resize(kHeaderBytes);
  weights::PackedFile opened(
      folder_.Write("old", file.replace(0, kHeaderBytes, header)),
      [](const absl::Status& error) { ADD_FAILURE() << error; });
  const std::vector<float> values(size_t{16} * 16 * 9, 0.5F);
  const auto copy = std::static_pointer_cast<const float>(opened.Find(
      "e0a6070138809a532b70734943de1b45 f32:16x16x3x3 f32:16x16x3x3:Acdb16a",
      values.size() * sizeof(float)));
  ASSERT_NE(copy, nullptr);
  EXPECT_TRUE(std::equal(values.begin(), values.end(), copy.get()));
}

TEST_F(PackedFile, MayBeReplacedWhileItIsMapped) {
  if (Context().device().asynchronous()) GTEST_SKIP() << "it maps no file";
  Serve(2);
  Context context({.packed_file = path_});
  const Filter filter(2);
  EXPECT_TRUE(filter.Run(context));
  Serve(4);
  EXPECT_TRUE(filter.Run(context));
  EXPECT_EQ(context.GetStats().weights.packs, 0U);
}

}  // namespace
}  // namespace primcache::test::held_once_test
