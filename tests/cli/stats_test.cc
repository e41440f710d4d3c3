#include <algorithm>
#include <numeric>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cli/json.h"
#include "cli/replay/workload.h"
#include "primcache/primcache.h"
#include "support/shell.h"

namespace primcache::test::stats_test {
namespace {

using cli::Json;

// 40 executions of 16 distinct ops.
const std::string kLog = Fixture("small.log");

Json AsJson(const std::string& command) {
  const Ran ran = Shell(command + " --json");
  EXPECT_EQ(ran.status, 0) << ran.err;
  return Json::parse(ran.out);
}

std::string Line(std::string_view event, int size,
                 std::string_view implementation = "jit:avx2") {
  return absl::StrFormat(
      "onednn_verbose,v1,primitive,%s,cpu,eltwise,%s,forward_inference,data:"
      "f32::blocked:ab::f0,,alg:eltwise_relu,%dx8,%d\n",
      event, implementation, size, event == "exec" ? 1 : 10);
}

// What oneDNN prints for these sizes, with a cache of this capacity.
std::string LogOf(const std::vector<int>& sizes, size_t capacity = 1024) {
  std::string log;
  std::vector<int> cached;
  for (int size : sizes) {
    const bool hit = std::erase(cached, size) > 0;
    cached.push_back(size);
    if (cached.size() > capacity) cached.erase(cached.begin());
    absl::StrAppend(&log,
                    Line(hit ? "create:cache_hit" : "create:cache_miss", size),
                    Line("exec", size));
  }
  return log;
}

TEST(Stats, TellsFirstSightingsFromEvictions) {
  const Folder folder;
  const Json stats = AsJson(
      "primcache stats " + folder.Write("log", LogOf({1, 2, 2, 3, 1}, 2) +
                                                   Line("exec", 4, "ref:any")));
  EXPECT_EQ(stats["executions"], 6);
  EXPECT_EQ(stats["hit_rate"], 0.2);
  EXPECT_EQ(stats["first_time_misses"], 3);
  EXPECT_EQ(stats["misses_after_eviction"], 1);
  EXPECT_EQ(stats["distinct_signatures"], 3);
  EXPECT_DOUBLE_EQ(stats["compile_seconds"], 0.04);
  EXPECT_DOUBLE_EQ(stats["execute_seconds"], 0.006);
  EXPECT_TRUE(Contains(stats["costliest"][0]["signature"].dump(), "1x8"));
  EXPECT_EQ(stats["reference_kernels"].size(), 1);
}

TEST(Stats, WithoutCreateLinesTheHitRateIsUnknown) {
  const std::string command = "grep -v create " + kLog + " | primcache stats -";
  EXPECT_EQ(AsJson(command)["hits"], nullptr);

  EXPECT_EQ(AsJson(command)["distinct_signatures"],
            std::stoi(Shell("grep ,exec, " + kLog +
                            " | sed 's/,[^,]*$//' | sort -u | wc -l")
                          .out));
  EXPECT_TRUE(Contains(Shell(command).out, "unknown"));
  EXPECT_EQ(Shell(command + " --fail-under 0").status, 1);
}

TEST(Stats, FailsUnderAHitRate) {
  const Folder folder;
  const std::string command = "primcache stats " +
                              folder.Write("log", LogOf({1, 1, 1, 1})) +
                              " --fail-under ";
  for (const char* rate : {"0.75", "75", "75%", "1%"})
    EXPECT_EQ(Shell(command + rate).status, 0) << rate;
  for (const char* rate : {"0.76", "76%", "1"})
    EXPECT_EQ(Shell(command + rate).status, 1) << rate;
  for (const char* rate : {"101", "nan", "high"})
    EXPECT_EQ(Shell(command + rate).status, 2) << rate;
}

TEST(Stats, FlagsWeightsThatArePackedForEachUse) {
  const std::string pack =
      "onednn_verbose,exec,cpu,reorder,jit:uni,undef,src_f32::blocked:ab:f0 "
      "dst_f32::blocked:ba:f0,,,8x4,1\n";
  const std::string use =
      "onednn_verbose,exec,cpu,matmul,gemm:jit,undef,src_f32::blocked:ab:f0 "
      "wei_f32::blocked:ba:f0 dst_f32::blocked:ab:f0,,,2x8:8x4,1\n";
  const Folder folder;
  for (int every : {1, 10}) {
    std::string log;
    for (int i = 0; i < 300; ++i) log += (i % every == 0 ? pack : "") + use;
    EXPECT_EQ(AsJson("primcache stats " +
                     folder.Write("log", log))["repacked_weights"]
                  .size(),
              every == 1 ? 1 : 0);
  }
}

TEST(Stats, CountsAPromotionAsNoMissInATraceAndInASnapshot) {
  if (Context().device().asynchronous()) GTEST_SKIP();
  const Folder folder;
  Shell(absl::StrCat(
      "yes onednn_verbose,exec,cpu,matmul,any,undef,src_f32::blocked:ab:f0 "
      "wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,200x200:200x200,1 | "
      "head -n 1000 | PRIMCACHE_STATS_FILE=",
      folder.Path("snapshot"),
      " primcache replay --kernels adaptive - --trace ", folder.Path("trace")));
  ASSERT_EQ(Json::parse(folder.Read("snapshot"))["shapes"]["promotions"], 1);
  for (const char* file : {"snapshot", "trace"})
    EXPECT_EQ(AsJson("primcache stats " + folder.Path(file))["misses"], 1)
        << file;
}

TEST(Stats, ReadsATraceAndASnapshotOfTheSameRun) {
  const Folder folder;
  const Json replay =
      AsJson(absl::StrCat("PRIMCACHE_STATS_FILE=", folder.Path("snapshot"),
                          " primcache replay --capacity 4 --session 7 --trace ",
                          folder.Path("trace"), " ", kLog));
  for (const char* file : {"snapshot", "trace"}) {
    const Json stats = AsJson(
        absl::StrCat("gzip <", folder.Path(file), " | primcache stats -"));
    EXPECT_EQ(stats["source"], file);
    EXPECT_EQ(stats["executions"], 40);
    EXPECT_EQ(stats["misses"], replay["misses"]);
    EXPECT_EQ(stats["first_time_misses"], 16);
    EXPECT_EQ(stats["misses_after_eviction"],
              replay["compiles"].get<int>() - 16);
    EXPECT_EQ(stats["by_session"][0]["session"], 7);
    const Ran cut = Shell(absl::StrCat("head -c 900 ", folder.Path(file),
                                       " | primcache stats -"));
    EXPECT_TRUE(Contains(cut.err, absl::StrCat("is a damaged ", file)));
    const std::string newer = absl::StrReplaceAll(
        folder.Read(file),
        {{"\"version\":1", "\"version\":2"}, {"snapshot\":1", "snapshot\":2"}});
    EXPECT_TRUE(
        Contains(Shell("primcache stats " + folder.Write("newer", newer)).err,
                 "needs a newer primcache"));
    EXPECT_EQ(
        Shell(absl::StrCat("primcache stats ", kLog, " ", folder.Path(file)))
            .status,
        1);
  }
  EXPECT_EQ(AsJson("primcache advise --capacities 4 " +
                   folder.Path("trace"))["curve"][0]["primcache_misses"],
            replay["compiles"]);
  EXPECT_TRUE(Contains(Shell("primcache advise " + folder.Path("snapshot")).err,
                       "give a verbose log or a trace"));
  const Ran top = Shell("primcache top " + folder.Path("snapshot"));
  EXPECT_TRUE(Contains(top.out, "ended"));
  EXPECT_TRUE(Contains(top.out, "evicted"));
  EXPECT_EQ(Shell("primcache top " + kLog).status, 1);
}

TEST(Stats, ReadsVersionOneOfEachStoredFormat) {
  for (const char* name : {"snapshot_v1.json", "trace_v1.json"}) {
    const Json stats = AsJson("primcache stats " + Fixture(name));
    EXPECT_EQ(stats["executions"], 40);
    EXPECT_EQ(stats["distinct_signatures"], 16);
  }
}

TEST(Logs, AsPeopleHaveThemGiveTheResultOfTheCleanFile) {
  const auto results = [](const std::string& filter) {
    const std::string pipe =
        absl::StrCat("cat ", kLog, " | ", filter, " | primcache ");
    Json stats = AsJson(pipe + "stats -");
    stats.erase("other_lines");
    return std::pair(std::move(stats),
                     AsJson(pipe + "replay --checksum -")["checksum"]);
  };
  const auto clean = results("cat");
  for (const char* filter :
       {"gzip", R"(sed 's/$/\r/')", R"(sed '1s/^/\xef\xbb\xbf/')",
        R"(sed 's/$/\r/' | iconv -t UTF-16)", "iconv -t UTF-16BE",
        R"(sed 's/^/\x1b[1;32m/; s/,exec,/,\x1b[0mexec,/; s/$/\x1b[0m/')",
        "sed 's/^/2026-01-02T03:04:05.678Z stdout F /'",
        "sed 's/^/I0102 03:04:05.678901 42 run.cc:7] /'",
        R"(sed 's/^/{"log":"/; s/$/\\n","stream":"stdout"}/')",
        R"(sed 's/^/ 50%|##  | 1,2\r/')",
        R"(sed -E 's/([0-9])\.([0-9])/\1,\2/g')", "grep -v ,info,",
        "head -c -1"}) {
    EXPECT_EQ(results(filter), clean) << filter;
  }
  EXPECT_EQ(
      AsJson(absl::StrCat("primcache stats ", kLog, " ", kLog))["executions"],
      80);
}

TEST(Logs, ALineThatCannotBeReadIsCountedAndShown) {
  const Folder folder;
  const Ran ran =
      Shell("primcache stats --json " +
            folder.Write("log", LogOf({1}) + "onednn_verbose,exec,cpu,\x07\n" +
                                    Line("exec", 1).substr(0, 60)));
  EXPECT_EQ(ran.Number("/skipped_lines"), 2);
  EXPECT_EQ(ran.Number("/executions"), 1);
  EXPECT_TRUE(Contains(ran.err, "line 3"));
  EXPECT_TRUE(Contains(ran.err, "\\x07"));
}

TEST(Logs, AnotherFileIsToldHowToCaptureOne) {
  const Folder folder;
  for (const char* command : {"stats", "advise", "report"}) {
    for (const std::string& path :
         {folder.Write("empty", ""), folder.Write("json", "{\"a\": 1}"),
          std::string("/bin/true")}) {
      const Ran ran = Shell(absl::StrCat("primcache ", command, " ", path));
      EXPECT_EQ(ran.status, 1);
      EXPECT_TRUE(Contains(ran.err, "ONEDNN_VERBOSE=profile"));
    }
    EXPECT_TRUE(Contains(
        Shell(absl::StrCat("primcache ", command, " ", folder.Path("none")))
            .err,
        "No such file"));
    EXPECT_TRUE(Contains(
        Shell(absl::StrCat("primcache ", command, " ", folder.Path(""))).err,
        "Is a directory"));
  }
}

TEST(Logs, OfOldVersionsAreRebuilt) {
  Context context;
  const std::string quoted = Fixture("old_formats.log");
  const std::string paths[] = {quoted.substr(1, quoted.size() - 2)};
  const cli::Workload workload = *cli::LoadLogs(context, paths);
  EXPECT_EQ(workload.skipped, (std::map<std::string, size_t>{}));
  ASSERT_EQ(workload.ops.size(), 10);
  EXPECT_EQ(ToString(workload.ops[0]),
            "reorder src=f32:1x16x6x6 dst=f32:1x16x6x6:aBcd8b");
  EXPECT_EQ(workload.ops[1].Find(Arg::kWeights)->dims, (Dims{8, 16, 3, 3}));
  EXPECT_EQ(workload.ops[2].Find(Arg::kSrc)->dims, (Dims{1, 8, 6, 5}));
  EXPECT_NE(workload.ops[3].Find(Arg::kVariance), nullptr);
  EXPECT_EQ(workload.ops[4].Find(Arg::kDst)->dims, (Dims{1, 8, 3, 3}));
  EXPECT_EQ(ToString(workload.ops[6]),
            "matmul src=f32:2x3x5 dst=f32:2x3x4 weights=f32:2x5x4:acb "
            "post_op=sum:1 post_op=eltwise_relu");
  EXPECT_EQ(AsJson("primcache stats " + quoted)["misses"], 2);
}

TEST(Logs, ANameStaysTextEverywhere) {
  const Folder folder;
  const std::string log = folder.Write(
      "<i>.log", absl::StrReplaceAll(LogOf({1, 2, 3, 4}),
                                     {{"eltwise,", "<script>\x07\xff&,"}}));
  for (const char* command :
       {"stats", "advise", "report", "stats --json", "advise --json"}) {
    const Ran ran = Shell(absl::StrCat("primcache ", command, " '", log, "'"));
    EXPECT_TRUE(Contains(ran.out, "script")) << command;
    EXPECT_EQ(ran.out.find_first_of("\x07\xff"), std::string::npos) << command;
  }
  const std::string page = Shell("primcache report '" + log + "'").out;
  EXPECT_FALSE(Contains(page, "<script>"));
  EXPECT_FALSE(Contains(page, "<i>"));
}

std::vector<std::string> Topics(const Json& advice) {
  std::vector<std::string> topics;
  for (const Json& one : advice["recommendations"])
    topics.push_back(one["topic"]);
  return topics;
}

TEST(Advise, ALargerCacheOnlyWhereEvictionsDominate) {
  const Folder folder;
  std::vector<int> loop;
  std::vector<int> once;
  for (int i = 0; i < 400; ++i) {
    loop.push_back(1 + i % 40);
    once.push_back(1 + i % 300);
  }
  const Json looping = AsJson("primcache advise --capacities 32,64 " +
                              folder.Write("loop", LogOf(loop, 32)));
  EXPECT_EQ(looping["model"]["capacity"], 32);
  EXPECT_EQ(looping["model"]["exact"], true);
  EXPECT_EQ(looping["curve"][0]["onednn_misses"], 400);
  EXPECT_LT(looping["curve"][0]["primcache_misses"], 300);
  EXPECT_EQ(looping["curve"][1]["onednn_misses"], 40);
  EXPECT_TRUE(Contains(looping["recommendations"].dump(),
                       "ONEDNN_PRIMITIVE_CACHE_CAPACITY=64"));

  const Json fresh =
      AsJson("primcache advise " + folder.Write("once", LogOf(once, 32)));
  EXPECT_EQ(std::ranges::count(Topics(fresh), "capacity"), 0);
  EXPECT_EQ(std::ranges::count(Topics(fresh), "warm"), 1);
  EXPECT_EQ(fresh["families"].size(), 1);
  EXPECT_EQ(fresh["families"][0]["varying"][0],
            (Json{{"name", "dim 0"}, {"least", 1}, {"most", 300}}));
  EXPECT_EQ(fresh["bucketing"][2]["multiple"], 32);
  EXPECT_EQ(fresh["bucketing"][2]["signatures"], 10);
}

TEST(Advise, SharedShapesOnlyWhereShapesVary) {
  const Folder folder;
  std::vector<int> lengths(300);
  std::iota(lengths.begin(), lengths.end(), 1);
  // Advice on a log must be for layers that primcache.torch takes.
  EXPECT_EQ(
      std::ranges::count(Topics(AsJson("primcache advise " +
                                       folder.Write("relu", LogOf(lengths)))),
                         "shapes"),
      0);
  const std::string log = folder.Write(
      "many",
      absl::StrReplaceAll(LogOf(lengths),
                          {{"eltwise,jit:avx2", "matmul,brg"},
                           {"data:f32::blocked:ab::f0,,alg:eltwise_relu",
                            "src:f32::blocked:ab::f0 wei:f32::blocked:ab::f0 "
                            "dst:f32::blocked:ab::f0,,"},
                           {"x8,", "x8:8x8,"}}));
  const Json many = AsJson("primcache advise " + log);
  EXPECT_EQ(many["shared"]["shared_signatures"], 300);
  EXPECT_EQ(many["shared"]["compiles"],
            AsJson("primcache replay --kernels shared " + log)["compiles"]);
  EXPECT_EQ(std::ranges::count(Topics(many), "shapes"), 1);

  const Json one =
      AsJson("primcache advise " + folder.Write("one", LogOf({7, 7, 7})));
  EXPECT_EQ(std::ranges::count(Topics(one), "shapes"), 0);
}

TEST(Report, NeverOverwritesItsInput) {
  const Folder folder;
  const std::string log = folder.Write("log", LogOf({1}));
  EXPECT_EQ(Shell(absl::StrCat("primcache report ", log, " -o ", log)).status,
            1);
  EXPECT_EQ(folder.Read("log"), LogOf({1}));
  EXPECT_TRUE(Contains(
      Shell(absl::StrCat("primcache report ", log, " -o /dev/full")).err,
      "No space"));
  EXPECT_EQ(
      Shell(absl::StrCat("primcache report ", log, " -o ", folder.Path("page")))
          .status,
      0);
  EXPECT_TRUE(Contains(folder.Read("page"), "</html>"));
}

TEST(SharedLogs, GiveTheExpectedCountsAndCurves) {
  NEEDS_SHARED_DATA();
  const Json all =
      Json::parse(Shell("cat " + SharedData("logs/expected.json")).out);
  int points = 0;
  for (const auto& [name, expected] : all.items()) {
    const std::string log = SharedData("logs/" + name);
    const Json stats = AsJson("primcache stats " + log);
    for (const char* key :
         {"executions", "hits", "misses", "distinct_signatures"})
      EXPECT_EQ(stats[key], expected[key]) << name << key;
    EXPECT_EQ(stats["skipped_lines"], 0) << name;
    if (!expected.contains("onednn_misses_by_capacity")) continue;
    const Json advice =
        AsJson("primcache advise --capacities 16,64,256,1024,65536 " + log);
    EXPECT_EQ(advice["model"]["exact"], true) << name;
    for (const Json& point : advice["curve"]) {
      EXPECT_EQ(point["onednn_misses"],
                expected["onednn_misses_by_capacity"][point["capacity"].dump()])
          << name;
      ++points;
    }
  }
  EXPECT_EQ(points, 20);
}

TEST(SharedLogs, AdviceKnowsItsLimitsAndWhatBucketsGave) {
  NEEDS_SHARED_DATA();
  const Json hidden = AsJson("primcache advise " +
                             SharedData("logs/bert_nested_hidden.log.gz"));
  EXPECT_EQ(hidden["model"]["exact"], false);
  EXPECT_EQ(hidden["model"]["nested_hidden"], true);
  const Json ocr =
      AsJson("primcache advise --buckets 32 " + SharedData("logs/ocr.log.gz"));
  EXPECT_EQ(ocr["families"].size(), 29);
  EXPECT_NEAR(ocr["bucketing"][0]["onednn_misses"], 428, 428 * 0.25);
  EXPECT_EQ(std::ranges::count(Topics(ocr), "capacity"), 0);
}

}  // namespace
}  // namespace primcache::test::stats_test
