// A saved trace, read back by a strict JSON parser.

#ifndef PRIMCACHE_TESTS_SUPPORT_TRACE_FILE_H_
#define PRIMCACHE_TESTS_SUPPORT_TRACE_FILE_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace primcache::test {

class TraceFile {
 public:
  struct Event {
    std::string phase;
    std::string category;
    std::string name;
    int64_t thread = 0;
    // In microseconds.
    double start = 0;
    double duration = 0;
    // A number is given as its text.
    std::map<std::string, std::string> arguments;
  };

  // Throws unless `text` is strict JSON with what every event needs.
  explicit TraceFile(const std::string& text);
  // Stops the profiler and saves its trace.
  static TraceFile FromProfiler();

  std::vector<Event> In(std::string_view category) const;
  std::vector<std::string> Signatures(std::string_view category) const;

  double base_seconds = 0;
  int64_t dropped = 0;
  std::vector<std::string> warnings;
  std::vector<Event> events;
};

}  // namespace primcache::test

#endif  // PRIMCACHE_TESTS_SUPPORT_TRACE_FILE_H_
