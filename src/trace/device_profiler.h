// The device profiler: a child that shows, on a row for each stream, the copies
// that the library makes there. Thread-safe.

#ifndef PRIMCACHE_TRACE_DEVICE_PROFILER_H_
#define PRIMCACHE_TRACE_DEVICE_PROFILER_H_

#include <cstddef>
#include <cstdint>

namespace primcache::trace {

// Records its lifetime as a copy, if the device profiler is collecting.
class CopySpan {
 public:
  // `name` is a literal.
  CopySpan(const char* name, uint64_t stream, size_t bytes);
  ~CopySpan();
  CopySpan(const CopySpan&) = delete;
  CopySpan& operator=(const CopySpan&) = delete;

  struct Copy {
    const char* name;
    uint64_t stream;
    size_t bytes;
    int64_t start = 0;  // 0 if it is not being recorded.
    int64_t end = 0;
  };

 private:
  Copy copy_;
  uint64_t trace_;
};

}  // namespace primcache::trace

#endif  // PRIMCACHE_TRACE_DEVICE_PROFILER_H_
