#include "inspect/host_tensor.h"

#include <array>
#include <cstring>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "plan/compile.h"
#include "plan/execution.h"
#include "process/atomic_file.h"
#include "process/exit.h"

namespace primcache::inspect {
namespace {

using Type = dnnl::memory::data_type;

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

// Every other type fits in an f32.
dnnl::memory Widened(const dnnl::memory& tensor) {
  const dnnl::memory::desc desc = tensor.get_desc();
  return CopyToHost(tensor,
                    {desc.get_dims(),
                     desc.get_data_type() == Type::s32 ? Type::s32 : Type::f32,
                     dnnl::memory::dims{}});
}

}  // namespace

dnnl::memory CopyTo(const std::shared_ptr<const device::Engine>& engine,
                    const dnnl::memory& from, const dnnl::memory::desc& to) {
  dnnl::memory copy = engine->Allocate(to);
  if (to.get_size() == 0) return copy;
  // oneDNN has no reorder between two layouts of its own making, nor between
  // two CPU engines.
  if (from.get_desc() == to) {
    void* const source = from.map_data();
    void* const target = copy.map_data();
    std::memcpy(target, source, to.get_size());
    copy.unmap_data(target);
    from.unmap_data(source);
    return copy;
  }
  const process::LongSection section;
  Must(process::MayCompile());
  const dnnl::memory near = from.get_engine() == engine->native()
                                ? from
                                : CopyTo(engine, from, from.get_desc());
  Must(plan::Execution::RunOnce(
      plan::CompileCopy(near.get_desc(), to, {engine}),
      std::array<const void*, 2>{near.get_data_handle(),
                                 copy.get_data_handle()}));
  return copy;
}

dnnl::memory CopyToHost(const dnnl::memory& from,
                        const dnnl::memory::desc& to) {
  return CopyTo(device::Engine::Cpu(), from, to);
}

std::vector<double> ValuesOf(const dnnl::memory& tensor) {
  const dnnl::memory wide = Widened(tensor);
  const size_t count = wide.get_desc().get_size() / 4;
  if (wide.get_desc().get_data_type() == Type::s32) {
    const auto* const values =
        static_cast<const int32_t*>(wide.get_data_handle());
    return {values, values + count};
  }
  const auto* const values = static_cast<const float*>(wide.get_data_handle());
  return {values, values + count};
}

void SaveNpy(const dnnl::memory& tensor, const std::string& path) {
  const dnnl::memory wide = Widened(tensor);
  const dnnl::memory::desc desc = wide.get_desc();
  std::string header = absl::StrCat(
      "{'descr': '<", desc.get_data_type() == Type::s32 ? "i4" : "f4",
      "', 'fortran_order': False, 'shape': (");
  for (int64_t dim : desc.get_dims()) absl::StrAppend(&header, dim, ",");
  header += ")}";
  // With the ten bytes before it and its newline, it fills whole cache lines.
  header.resize((header.size() + 10) / 64 * 64 + 53, ' ');
  header += '\n';
  header.insert(0, {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0,
                    static_cast<char>(header.size() % 256),
                    static_cast<char>(header.size() / 256)});
  Must(process::WriteAtomically(path, [&](std::FILE* file) {
    std::fwrite(header.data(), 1, header.size(), file);
    if (desc.get_size() > 0)
      std::fwrite(wide.get_data_handle(), 1, desc.get_size(), file);
    return absl::OkStatus();
  }));
}

}  // namespace primcache::inspect
