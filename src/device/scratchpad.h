// Working memory for one execution at a time. One memory object serves every
// primitive that fits in it. Copies share the memory.

#ifndef PRIMCACHE_DEVICE_SCRATCHPAD_H_
#define PRIMCACHE_DEVICE_SCRATCHPAD_H_

#include <cstddef>

#include "device/engine.h"

namespace primcache::device {

class Scratchpad {
 public:
  Scratchpad() = default;
  Scratchpad(const Engine& engine, size_t bytes)
      : memory_(engine.Allocate(bytes)),
        data_(static_cast<std::byte*>(memory_.get_data_handle())),
        bytes_(bytes) {}

  dnnl_memory_t memory() const { return memory_.get(/*allow_empty=*/true); }
  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  dnnl::memory memory_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_SCRATCHPAD_H_
