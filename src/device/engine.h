// A oneDNN engine with an identity for keys. Immutable.

#ifndef PRIMCACHE_DEVICE_ENGINE_H_
#define PRIMCACHE_DEVICE_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::device {

class Engine {
 public:
  // The process's one CPU engine.
  static const std::shared_ptr<const Engine>& Cpu();

  explicit Engine(dnnl::engine engine);

  const dnnl::engine& native() const { return engine_; }
  // Never reused: a stream of one engine object is refused by the primitives
  // of another, even on the same device.
  uint32_t id() const { return id_; }

  // As traces and dumps show it.
  std::string name() const {
    return engine_.get_kind() == dnnl::engine::kind::cpu ? "cpu" : "xpu";
  }

  // A memory object over `data`, which may be null for now.
  dnnl::memory Wrap(const dnnl::memory::desc& desc, const void* data) const;
  // A memory object that owns its buffer.
  dnnl::memory Allocate(const dnnl::memory::desc& desc) const;
  dnnl::memory Allocate(size_t bytes) const;
  dnnl::memory Zeros(const dnnl::memory::desc& desc) const;

 private:
  const dnnl::engine engine_;
  const uint32_t id_;
};

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_ENGINE_H_
