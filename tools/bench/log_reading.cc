// How fast `stats` reads a log, and whether that depends on the log's length.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_format.h"
#include "bench/harness.h"
#include "cli/analysis/activity.h"
#include "cli/resident.h"

namespace primcache::bench {
namespace {

// Lines as a CNN of 2,000 signatures gives them.
class Log {
 public:
  explicit Log(int ops)
      : path_(std::filesystem::temp_directory_path() /
              absl::StrFormat("primcache-bench-%d-%d.log", getpid(), ops)) {
    std::ofstream file(path_);
    for (int i = 0; i < ops; ++i) {
      for (const char* event :
           {i < 2000 ? "create:cache_miss" : "create:cache_hit", "exec"}) {
        file << absl::StrFormat(
            "onednn_verbose,v1,primitive,%s,cpu,convolution,jit:avx2,forward_"
            "inference,src:f32:a:blocked:aBcd8b::f0 "
            "wei:f32:a:blocked:ABcd8b8a::f0 "
            "bia:f32:a:blocked:a::f0 "
            "dst:f32:a:blocked:aBcd8b::f0,attr-scratchpad:user,alg:convolution_"
            "direct,mb1_ic64oc64_ih32oh32kh3sh1dh0ph1_iw%dow%dkw3sw1dw0pw1,0.%"
            "d\n",
            event, 1 + i % 2000, 1 + i % 2000, 100000 + i);
      }
    }
    if (!file.flush()) Fail(absl::DataLossError("cannot write " + path_));
  }
  ~Log() { std::remove(path_.c_str()); }
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  void Read() const {
    Must(cli::ReadActivity({&path_, 1}, cli::Keep::kTotals));
  }
  double megabytes() const {
    return static_cast<double>(std::filesystem::file_size(path_)) / 1e6;
  }

  // In a process of its own, since the peak never falls.
  double PeakBytes() const {
    const pid_t child = fork();
    if (child == 0) {
      Read();
      _exit(0);
    }
    int status = -1;
    rusage usage = {};
    wait4(child, &status, 0, &usage);
    if (status != 0) Fail(absl::InternalError("reading the log failed"));
    return 1024.0 * static_cast<double>(usage.ru_maxrss);
  }

 private:
  const std::string path_;
};

Figures MeasureReading() {
  const Log small(40'000);
  const Log large(400'000);
  cli::ReturnFreeMemory();
  const double memory = large.PeakBytes() / small.PeakBytes();
  const auto reading = [](const Log& log) {
    return Side{[&log](benchmark::State& state) {
      for (auto _ : state) log.Read();
    }};
  };
  const std::vector<Timings> times =
      Interleave({reading(small), reading(large)}, 5);
  return {{"stats_mb_per_s", large.megabytes() / Median(times[1])},
          {"stats_10x_time_over_1x", Ratio(times[1], times[0])},
          {"stats_10x_memory_over_1x", memory}};
}

const Registration kReading({{"stats_mb_per_s", "stats_10x_time_over_1x",
                              "stats_10x_memory_over_1x"},
                             MeasureReading});

}  // namespace
}  // namespace primcache::bench
