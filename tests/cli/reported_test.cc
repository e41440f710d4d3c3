// Logs of the kinds that people attach to bug reports.

#include <string>

#include "absl/strings/str_cat.h"
#include "cli/json.h"
#include "cli/log/byte_source.h"
#include "cli/replay/workload.h"
#include "primcache/execute.h"
#include "support/shell.h"
#include "support/status.h"

namespace primcache::test::reported_test {
namespace {

using cli::Json;

std::string Reported(std::string_view name) {
  return Fixture(absl::StrCat("reported/", name));
}

Ran Piped(std::string_view text, std::string_view command) {
  const Folder folder;
  return Shell(
      absl::StrCat("primcache ", command, " ", folder.Write("log", text)));
}

cli::Workload Loaded(std::string_view text) {
  const Folder folder;
  const std::string paths[] = {folder.Write("log", text)};
  return cli::LoadLogs(DefaultContext(), paths).value();
}

std::string TextOf(std::string_view name) {
  return Shell("cat " + Reported(name)).out;
}

constexpr std::string_view kMatmul =
    "onednn_verbose,v1,primitive,exec,cpu,matmul,brg,undef,src:f32::blocked:ab:"
    ":f0 "
    "wei:f32::blocked:ab::f0 dst:f32::blocked:ab::f0,";

TEST(ReportedLogs, GiveTheirValuesHoweverTheyAreSaved) {
  const Json all = Json::parse(TextOf("expected.json"));
  ASSERT_EQ(all.size(), 11);
  for (const auto& [name, commands] : all.items()) {
    for (const char* filter :
         {"cat", R"(sed 's/$/\r/' | iconv -t UTF-16)",
          "sed 's/^/2026-01-02 03:04:05,678 INFO worker: /'"}) {
      for (const auto& [command, values] : commands.items()) {
        const Ran ran =
            Shell(absl::StrCat("cat ", Reported(name), " | ", filter,
                               " | primcache ", command, " --json -"));
        ASSERT_EQ(ran.status, 0) << name << ran.err;
        for (const auto& [key, value] : values.items())
          EXPECT_EQ(ran.Number("/" + key), value)
              << name << " " << key << " " << filter;
      }
      if (!name.ends_with(".log")) break;
    }
  }
}

TEST(ReportedLogs, HaveEachLineCounted) {
  const std::string log = absl::StrCat(
      "onednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:2\n"
      "dnnl_verbose,gpu,ocl_error,-5\n"
      "onednn_verbose,cpu,acl,unsupported: no such kernel\n"
      "onednn_verbose,v1,primitive,exec:external,CpuGemmAssemblyWrapperKernel,"
      "0.5\n"
      "onednn_verbose,v1,primitive,warning,something\n"
      "onednn_verbose,v1,graph,compile:check,something\n"
      "onednn_verbose,v1,graph,exec,cpu,dnnl_gen_index,0.5\n"
      "onednn_graph_verbose,exec,cpu,7,kind,names,data:NXC,in0,fpm:strict,"
      "backend,0,25\n"
      "onednn_verbose,v1,graph,compile:compiled_partition_cache_hit,cpu,7,a,b,"
      "c,d,e,f,g,0.5\n"
      "onednn_verbose,v1,primitive,migrate,cpu,matmul\n"
      "onednn_verbose,v1,ukernel,exec,cpu,brg\n",
      kMatmul, ",,2x3:3", kMatmul, ",,2x3:3x4,1\n", kMatmul, ",,2x3:3x");
  const Ran ran = Piped(log, "stats --json");
  EXPECT_EQ(ran.Number("/other_lines"), 7);
  EXPECT_EQ(ran.Number("/read_lines"), 3);
  EXPECT_EQ(ran.Number("/skipped_lines"), 4);
  EXPECT_EQ(Json::parse(ran.out)["skipped_lines_by_reason"].size(), 3);
  EXPECT_EQ(ran.Number("/graph_cache_hits"), 1);
  EXPECT_DOUBLE_EQ(ran.Number("/graph_execute_seconds"), 0.00025);
}

TEST(ReportedLogs, CountThePrimitivesOfAPartitionOnce) {
  std::string log;
  for (const char* time : {"8", "1", "2"})
    absl::StrAppend(&log, kMatmul, ",,2x3:3x4,", time, "\n");
  const Ran ran =
      Piped(log + "onednn_verbose,v1,graph,exec,cpu,7,a,b,c,d,e,f,g,3.5\n",
            "stats --json");
  EXPECT_DOUBLE_EQ(ran.Number("/execute_seconds"), 0.011);
  EXPECT_NEAR(ran.Number("/graph_execute_seconds"), 0.0005, 1e-12);
}

TEST(ReportedLogs, WithoutTimesClaimNone) {
  EXPECT_EQ(
      Piped(TextOf("no_times.log"), "stats --json").Json("/execute_seconds"),
      "null");
  EXPECT_TRUE(
      Contains(Piped(TextOf("no_times.log"), "advise").out, "no times"));
}

TEST(ReportedLogs, ThatAreWrappedSaySoAtAnyWidth) {
  for (const char* width : {"50", "120", "168", "172"}) {
    const Ran ran = Shell(
        absl::StrCat("sed 's/$/,0.02/' ", Reported("no_times.log"),
                     " | head -n 1 | fold -w ", width, " | primcache stats -"));
    EXPECT_EQ(ran.status, 1) << width;
    EXPECT_TRUE(Contains(ran.err, "wrapped")) << width;
  }
}

TEST(ReportedLogs, AreReplayedAsTodaysEqual) {
  const cli::Workload gemms = Loaded(TextOf("gemm_api_strided.log"));
  EXPECT_EQ(gemms.ops.at(0).Find(Arg::kSrc)->layout, Layout::Strided({40, 1}));
  EXPECT_TRUE(
      Contains(ToString(gemms.ops.at(1)), "post_op=eltwise_linear:0.5"));
  EXPECT_EQ(gemms.ops.at(2).Find(Arg::kWeights)->layout,
            Layout::Strided({48, 1}));
  EXPECT_TRUE(Contains(ToString(gemms.ops.at(2)), "post_op=sum:1"));

  const cli::Workload old = Loaded(TextOf("bounded_relu_1x.log"));
  EXPECT_TRUE(Contains(ToString(old.ops.at(0)), "post_op=eltwise_clip:0:6"));
  EXPECT_EQ(old.ops.at(1).beta, 6);
  const cli::Workload older =
      Loaded(absl::StrCat(kMatmul,
                          "attr-post-ops:eltwise_logsigmoid+eltwise_hardswish+"
                          "eltwise_gelu:0:0:2,,2x3:3x4,1"));
  for (const char* post_op :
       {"soft_relu:-1", "hardswish:0.1666", "gelu_tanh", "linear:2"})
    EXPECT_TRUE(Contains(ToString(older.ops.at(0)), post_op));

  const cli::Workload arm = Loaded(TextOf("arm_acl.log"));
  EXPECT_EQ(*arm.ops.at(0).Find(Arg::kDst), *arm.ops.at(1).Find(Arg::kWeights));
  EXPECT_TRUE(
      Contains(Piped(absl::StrCat(kMatmul, "attr-scales:wei:0:e8m0,,2x3:3x4,1"),
                     "replay")
                   .err,
               "e8m0 is run as f32"));
}

TEST(ReportedLogs, ThatCannotRunFailAndNameTheWay) {
  // No CPU computes in f64.
  const std::string gpu = "sed s/f16/f64/g " + Reported("gpu_f16.log") +
                          " | primcache replay --compare - ";
  const Ran refused = Shell(gpu);
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.out, "");
  EXPECT_TRUE(Contains(refused.err, "--nearest-type"));
  const Ran ran = Shell(gpu + "--nearest-type --json");
  EXPECT_EQ(ran.Number("/compared"), 3);
  EXPECT_TRUE(Contains(
      ran.err, "in 3 executions, a type that this device lacks is run as f32"));
  EXPECT_EQ(
      Shell("primcache replay --json --nearest-type " + Reported("gpu_f16.log"))
          .Number("/ops"),
      3);
  const Ran graph = Shell("primcache replay " + Reported("graph_only.log"));
  EXPECT_EQ(graph.status, 1);
  EXPECT_TRUE(Contains(graph.err, "2 executions of graph partitions"));
}

TEST(CompressedLogs, AreReadInEachFormat) {
  for (const char* name : {"small.log.xz", "small.log.zst", "small.log.bz2",
                           "small.zip", "from_a_mac.zip"})
    EXPECT_EQ(
        Shell("primcache stats --json " + Reported(name)).Number("/executions"),
        2)
        << name;
  EXPECT_TRUE(Contains(Shell("primcache stats " + Reported("two_logs.zip")).err,
                       "more than one file (a.log, b.log)"));
  const Ran cut =
      Shell("head -c 100 " + Reported("small.log.xz") + " | primcache stats -");
  EXPECT_EQ(cut.status, 1);
  EXPECT_TRUE(Contains(cut.err, "cut short"));
}

TEST(CompressedLogs, HaveALimitThatPlainOnesLack) {
  const Folder folder;
  const auto read = [](const std::string& path) {
    cli::ByteSource source(path, /*limit=*/100);
    char buffer[64];
    while (source.Read(buffer) > 0) {
    }
    return source.status();
  };
  EXPECT_FAILS(read(folder.Write("packed", TextOf("small.log.xz"))),
               "more than the limit");
  EXPECT_OK(read(folder.Write("plain", TextOf("arm_acl.log"))));
}

TEST(ProblemList, IncludesOthersToAStatedDepth) {
  const Folder folder;
  folder.Write("inner", "2x3:3x4 4x3:3x4\n");
  folder.Write("middle", "--batch=inner\n");
  const auto replay = [&](std::string_view text) {
    return Shell("primcache replay --shapes matmul --json " +
                 folder.Write("outer", text));
  };
  EXPECT_EQ(replay("# a comment\n--batch=middle\n--batch=inner 5x3:3x4\n")
                .Number("/ops"),
            5);
  EXPECT_TRUE(
      Contains(replay("--batch=outer --batch=outer").err, "limit of 8 levels"));
  EXPECT_TRUE(Contains(replay("--batch=none").err,
                       "--batch=none, and there is no such file"));
}

TEST(Advice, IsNotAboutImagesOrPackingWhereThereIsNone) {
  const auto advice = [](const std::string& filter) {
    return Shell(absl::StrCat("for i in $(seq 30); do ", filter,
                              "; done | primcache advise --json -"))
        .Json("/recommendations");
  };
  EXPECT_EQ(advice("cat " + Reported("attention_transpose.log")), "[]");
  EXPECT_EQ(advice("cat " + Reported("recurrent.log")), "[]");
  const std::string images = advice("cat " + Reported("images.log"));
  EXPECT_TRUE(
      Contains(images, "model = model.to(memory_format=torch.channels_last)"));
  EXPECT_TRUE(Contains(images, "Predicted gain: 60.0 ms (25.0% of the time"));
  EXPECT_TRUE(Contains(images, "model = primcache.torch.optimize(model)"));
  EXPECT_EQ(advice("sed 's/,5$/,500/' " + Reported("images.log")), "[]");
}

}  // namespace
}  // namespace primcache::test::reported_test
