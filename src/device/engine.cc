#include "device/engine.h"

#include <atomic>
#include <cstring>
#include <utility>

namespace primcache::device {
namespace {

std::atomic<uint32_t> last_id{0};

}  // namespace

const std::shared_ptr<const Engine>& Engine::Cpu() {
  static const auto* const cpu = new std::shared_ptr<const Engine>(
      std::make_shared<Engine>(dnnl::engine(dnnl::engine::kind::cpu, 0)));
  return *cpu;
}

Engine::Engine(dnnl::engine engine)
    : engine_(std::move(engine)), id_(++last_id) {}

dnnl::memory Engine::Wrap(const dnnl::memory::desc& desc,
                          const void* data) const {
  return {desc, engine_, const_cast<void*>(data)};
}

dnnl::memory Engine::Allocate(const dnnl::memory::desc& desc) const {
  return {desc, engine_};
}

dnnl::memory Engine::Allocate(size_t bytes) const {
  return Allocate(dnnl::memory::desc({static_cast<dnnl::memory::dim>(bytes)},
                                     dnnl::memory::data_type::u8,
                                     dnnl::memory::format_tag::a));
}

dnnl::memory Engine::Zeros(const dnnl::memory::desc& desc) const {
  const dnnl::memory memory = Allocate(desc);
  void* mapped = memory.map_data();
  std::memset(mapped, 0, desc.get_size());
  memory.unmap_data(mapped);
  return memory;
}

}  // namespace primcache::device
