// The device profiler: a child that shows, on a row for each stream, the copies
// that the library makes there. Thread-safe.

#ifndef PRIMCACHE_TRACE_DEVICE_PROFILER_H_
#define PRIMCACHE_TRACE_DEVICE_PROFILER_H_

#include <cstddef>
#include <cstdint>

namespace primcache::trace {

// Gives the device profiler its way to wait for every stream.
void SetDeviceWait(void (*wait)());

// Records its lifetime as a copy, if the device profiler is collecting.
class CopySpan {
 public:
  struct Copy {
    const char* name;  // A literal.
    uint64_t stream;
    size_t bytes;
    bool on_cpu;
    // Whether the span is that of submitting the copy, and not of running it.
    bool submitted;
    int64_t start = 0;  // 0 if it is not being recorded.
    int64_t end = 0;
  };

  explicit CopySpan(const Copy& copy);
  ~CopySpan();
  CopySpan(const CopySpan&) = delete;
  CopySpan& operator=(const CopySpan&) = delete;

 private:
  Copy copy_;
  uint64_t trace_;
};

}  // namespace primcache::trace

#endif  // PRIMCACHE_TRACE_DEVICE_PROFILER_H_
