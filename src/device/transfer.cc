#include "device/transfer.h"

#include <cstring>
#include <deque>
#include <tuple>
#include <vector>

#include "device/team.h"
#include "process/exit.h"
#include "signature/errors.h"

namespace primcache::device {
namespace {

struct Copier {
  dnnl::reorder primitive;
  dnnl::memory::desc scratchpad;
};

// A loader repeats a few sizes, and making a reorder takes about 0.1 ms.
class RecentCopiers {
 public:
  Copier For(const Engine& from, const Engine& to, size_t bytes, int threads) {
    const Key key = {from.id(), to.id(), bytes, threads};
    {
      const process::Lock lock(mutex_);
      for (const auto& [known, copier] : recent_) {
        if (known == key) return copier;
      }
    }
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::reorder::primitive_desc descriptor(
        from.native(), Engine::Bytes(bytes), to.native(), Engine::Bytes(bytes),
        attributes);
    Copier copier = {dnnl::reorder(descriptor), descriptor.scratchpad_desc()};
    process::NoteUseOf(descriptor.impl_info_str());
    const process::Lock lock(mutex_);
    if (recent_.size() == kMost) recent_.pop_back();
    recent_.emplace_front(key, copier);
    return copier;
  }

 private:
  using Key = std::tuple<uint32_t, uint32_t, size_t, int>;
  static constexpr size_t kMost = 32;

  process::Mutex mutex_;
  std::deque<std::pair<Key, Copier>> recent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status Transfer(Stream& stream, Toward toward, const void* from, void* to,
                      size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  if (!stream.asynchronous()) {
    std::memmove(to, from, bytes);
    return absl::OkStatus();
  }
  const process::LongSection section;
  RETURN_IF_ERROR(process::MayCompile());
  const Engine& device = *stream.engine();
  const std::shared_ptr<const Engine> host =
      device.kind() == DeviceKind::kCpu ? stream.engine() : Engine::Cpu();
  const Engine& source = toward == Toward::kDevice ? *host : device;
  const Engine& target = toward == Toward::kDevice ? device : *host;

  static auto* const copiers = new RecentCopiers();
  const Team team(stream.pool());
  struct Needs {
    Copier copier;
    dnnl::memory from;
    dnnl::memory to;
    dnnl::memory scratchpad = {};
  };
  const auto needs = std::make_shared<Needs>(
      Needs{copiers->For(source, target, bytes, team.size()),
            source.Wrap(Engine::Bytes(bytes), from),
            target.Wrap(Engine::Bytes(bytes), to)});
  std::vector<dnnl_exec_arg_t> arguments = {{DNNL_ARG_FROM, needs->from.get()},
                                            {DNNL_ARG_TO, needs->to.get()}};
  if (needs->copier.scratchpad.get_size() > 0) {
    needs->scratchpad = device.Allocate(needs->copier.scratchpad);
    arguments.push_back({DNNL_ARG_SCRATCHPAD, needs->scratchpad.get()});
  }
  return stream.Submit(needs->copier.primitive.get(), arguments, needs);
}

}  // namespace primcache::device
