// A trace as Chrome trace JSON. docs/formats.md describes the file.

#include <unistd.h>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "primcache/profiler.h"
#include "process/atomic_file.h"
#include "trace/recording.h"

namespace primcache {
namespace {

using trace::Category;

// What is not UTF-8 becomes U+FFFD, and a number that is not finite becomes
// null.
std::string Json(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

constexpr int kFormatVersion = 1;
// Kineto counts from the start of the current quarter of a year, so that times
// keep their precision in a double. With the same base, two traces line up.
constexpr int64_t kQuarterNanoseconds = int64_t{7889238} * 1000000000;
// Above any thread's ID.
constexpr int64_t kFirstTrack = 1 << 30;

std::string Microseconds(int64_t nanoseconds) {
  nanoseconds = std::max<int64_t>(nanoseconds, 0);
  return absl::StrFormat("%d.%03d", nanoseconds / 1000, nanoseconds % 1000);
}

class ChromeWriter {
 public:
  ChromeWriter(const trace::Recording& recording, std::FILE* file)
      : recording_(recording),
        file_(file),
        base_(recording.started / kQuarterNanoseconds * kQuarterNanoseconds) {}

  void Write() {
    absl::FPrintF(
        file_,
        R"({"schemaVersion":1,"primcache":{"version":%d,"dropped_events":%d,"warnings":%s},)"
        R"("deviceProperties":[],"displayTimeUnit":"ms","baseTimeNanoseconds":%d,"traceEvents":[)",
        kFormatVersion, recording_.dropped, Json(recording_.warnings), base_);
    Name("process_name", 0, "primcache");
    for (const trace::ThreadEvents& thread : recording_.threads) {
      Name("thread_name", thread.thread,
           absl::StrCat("thread ", thread.thread));
      for (const trace::Event& event : thread.events)
        Add(event, thread.labels[event.label], thread.thread);
    }
    for (const TraceEvent& event : recording_.child_events) Add(event);
    absl::FPrintF(file_, "\n]}\n");
  }

 private:
  void Line(std::string_view phase, std::string_view category,
            std::string_view name, int64_t thread, int64_t start,
            int64_t duration, std::string_view arguments) {
    const std::string extra =
        phase == "X"   ? absl::StrCat(R"(,"dur":)", Microseconds(duration))
        : phase == "i" ? R"(,"s":"t")"
                       : "";
    absl::FPrintF(
        file_,
        R"(%s{"ph":"%s","cat":%s,"name":%s,"pid":%d,"tid":%d,"ts":%s%s,"args":{%s}})",
        std::exchange(separator_, ",\n"), phase, Json(category), Json(name),
        process_, thread, Microseconds(start + recording_.epoch_offset - base_),
        extra, arguments);
  }

  void Name(std::string_view what, int64_t thread, std::string_view name) {
    Line("M", "", what, thread, recording_.started - recording_.epoch_offset, 0,
         absl::StrCat(R"("name":)", Json(name)));
  }

  void Add(const trace::Event& event, const trace::Label& label,
           int64_t thread) {
    constexpr std::string_view kNames[] = {
        "exec", "compile", "pack", "user_annotation", "evict", "memory"};
    const Category category = event.category;
    std::string arguments;
    const auto add = [&](std::string_view name, const auto& value) {
      absl::StrAppend(&arguments, arguments.empty() ? "" : ",", Json(name), ":",
                      Json(value));
    };
    if (category != Category::kRange && category != Category::kCacheBytes) {
      add("signature", label.signature);
      add("implementation", label.implementation);
      add("device", label.device);
      add("session", event.session);
    }
    if (category == Category::kExec) {
      add("cache", std::string_view(event.miss ? "miss" : "hit"));
      add("time", std::string_view(event.submitted ? "submit" : "run"));
    } else if (category != Category::kRange) {
      add("bytes", event.bytes);
    }
    Line(category == Category::kEvict        ? "i"
         : category == Category::kCacheBytes ? "C"
                                             : "X",
         kNames[static_cast<size_t>(category)], label.name, thread, event.start,
         event.duration, arguments);
  }

  void Add(const TraceEvent& event) {
    const auto [track, is_new] =
        tracks_.try_emplace(event.track, kFirstTrack + std::ssize(tracks_));
    if (is_new) Name("thread_name", track->second, event.track);
    std::string arguments;
    for (const auto& [name, value] : event.arguments) {
      absl::StrAppend(
          &arguments, arguments.empty() ? "" : ",", Json(name), ":",
          std::visit([](const auto& held) { return Json(held); }, value));
    }
    Line(event.duration.count() > 0 ? "X" : "i", event.category, event.name,
         track->second,
         std::chrono::nanoseconds(event.start.time_since_epoch()).count(),
         event.duration.count(), arguments);
  }

  const trace::Recording& recording_;
  std::FILE* const file_;
  const int64_t base_;
  const pid_t process_ = getpid();
  const char* separator_ = "\n";
  std::map<std::string, int64_t> tracks_;
};

}  // namespace

absl::Status Trace::Save(const std::string& path) const {
  return process::WriteAtomically(path, [&](std::FILE* file) {
    ChromeWriter(*recording_, file).Write();
    return absl::OkStatus();
  });
}

}  // namespace primcache
