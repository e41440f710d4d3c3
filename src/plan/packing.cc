#include "plan/packing.h"

#include <map>
#include <mutex>
#include <vector>

#include "ops/builder.h"
#include "process/exit.h"
#include "process/fork.h"
#include "signature/errors.h"

namespace primcache::ops {
namespace {

class Catalogue {
 public:
  std::shared_ptr<const Packing> FindOrAdd(Packing wanted) {
    const std::lock_guard lock(mutex_);
    dnnl::memory::dims dims = wanted.from.get_dims();
    for (auto [next, end] = by_dims_.equal_range(dims); next != end; ++next) {
      std::shared_ptr<const Packing> known = next->second.lock();
      if (known != nullptr && known->engine == wanted.engine &&
          known->from == wanted.from && known->to == wanted.to) {
        return known;
      }
    }
    if (by_dims_.size() >= next_sweep_) {
      std::erase_if(by_dims_,
                    [](const auto& old) { return old.second.expired(); });
      next_sweep_ = 2 * by_dims_.size() + 16;
    }
    wanted.id = ++last_id_;
    auto added = std::make_shared<const Packing>(std::move(wanted));
    by_dims_.emplace(std::move(dims), added);
    return added;
  }

 private:
  process::Mutex mutex_;
  std::multimap<dnnl::memory::dims, std::weak_ptr<const Packing>> by_dims_;
  size_t next_sweep_ = 0;
  uint64_t last_id_ = 0;
};

}  // namespace

std::shared_ptr<const Packing> Packing::Of(const dnnl::memory::desc& from,
                                           const dnnl::memory::desc& to,
                                           const device::Engine& engine) {
  static auto* const catalogue = new Catalogue();
  return catalogue->FindOrAdd({0, engine.id(), from, to, from != to});
}

absl::StatusOr<std::shared_ptr<const void>> Pack(const Packing& packing,
                                                 const void* data,
                                                 device::Stream& stream) {
  RETURN_IF_ERROR(process::MayCompile());
  const device::Engine& engine = *stream.engine();
  const dnnl::reorder::primitive_desc descriptor(
      engine.native(), packing.from, engine.native(), packing.to,
      BaseAttributes(MathMode::kStrict));
  std::shared_ptr<void> packed = engine.AllocateStreamed(packing.to.get_size());
  struct Needs {
    std::shared_ptr<void> packed;
    dnnl::reorder primitive;
    dnnl::memory from;
    dnnl::memory to;
    dnnl::memory scratchpad = {};
  };
  const auto needs = std::make_shared<Needs>(
      Needs{packed, dnnl::reorder(descriptor), engine.Wrap(packing.from, data),
            engine.Wrap(packing.to, packed.get())});
  process::NoteUseOf(descriptor.impl_info_str());
  std::vector<dnnl_exec_arg_t> arguments = {{DNNL_ARG_FROM, needs->from.get()},
                                            {DNNL_ARG_TO, needs->to.get()}};
  if (descriptor.scratchpad_desc().get_size() > 0) {
    needs->scratchpad = engine.Allocate(descriptor.scratchpad_desc());
    arguments.push_back({DNNL_ARG_SCRATCHPAD, needs->scratchpad.get()});
  }
  RETURN_IF_ERROR(stream.Submit(needs->primitive.get(), arguments, needs));
  RETURN_IF_ERROR(stream.Wait());
  return packed;
}

}  // namespace primcache::ops
