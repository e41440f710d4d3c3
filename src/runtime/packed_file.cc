#include "runtime/packed_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "nlohmann/json.hpp"
#include "oneapi/dnnl/dnnl_debug.h"
#include "ops/native.h"
#include "process/atomic_file.h"
#include "signature/errors.h"
#include "signature/layout.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace primcache::runtime {
namespace {

constexpr std::string_view kMarker = "primcache-packed-weights ";
constexpr std::string_view kVersionLine = "1\n";
constexpr size_t kMostHeaderBytes = size_t{16} << 20;
// Each copy starts at a multiple of this.
constexpr size_t kAlignment = 4096;

size_t Aligned(size_t offset) {
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

std::string HashOf(const void* data, size_t size, std::string_view salt = "") {
  const XXH128_hash_t hash =
      XXH3_128bits_withSeed(data, size, XXH3_64bits(salt.data(), salt.size()));
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

// What the copies were packed by and for.
nlohmann::json Maker() {
  const dnnl_version_t& version = *dnnl_version();
  return {{"onednn",
           absl::StrCat(version.major, ".", version.minor, ".", version.patch)},
          {"isa", dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa())}};
}

absl::StatusOr<PackedFile::Copy> Map(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot be opened");
  const absl::Cleanup close_file = [file] { close(file); };
  struct stat facts = {};
  if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode))
    return Invalid("is not a plain file");
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) return PackedFile::Copy{};
  void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED)
    return absl::ErrnoToStatus(errno, "cannot be mapped");
  const std::shared_ptr<void> mapping(
      start, [size](void* mapped) { munmap(mapped, size); });
  // Where the file system can, it then reads the file into huge pages.
  madvise(start, size, MADV_HUGEPAGE);
  return PackedFile::Copy{mapping, size};
}

std::string_view TextOf(const PackedFile::Copy& file) {
  return {static_cast<const char*>(file.bytes.get()), file.size};
}

// It may be cut short.
bool IsPackedFile(std::string_view text) {
  return kMarker.starts_with(text.substr(0, kMarker.size()));
}

}  // namespace

std::string PackedFile::NameOf(const ops::Packing& packing,
                               const void* values) {
  const std::optional<TensorDesc> from = ops::FromNative(packing.from);
  const std::optional<TensorDesc> to = ops::FromNative(packing.to);
  if (!from || !to) return "";
  return absl::StrCat(HashOf(values, SpanBytes(*from)), " ", ToString(*from),
                      " ", ToString(*to));
}

PackedFile::PackedFile(std::string path,
                       std::function<void(const absl::Status&)> report)
    : path_(std::move(path)), report_(std::move(report)) {
  const absl::Status status = Open();
  quiet_ = absl::IsNotFound(status);
  if (!status.ok()) {
    entries_.clear();
    Report(status.message());
  }
  for (const auto& [name, entry] : entries_) saved_.insert(name);
}

absl::Status PackedFile::Open() try {
  ASSIGN_OR_RETURN(const Copy file, Map(path_));
  const std::string_view text = TextOf(file);
  if (!IsPackedFile(text)) return Invalid("is not a file of packed weights");
  const size_t first = kMarker.size() + kVersionLine.size();
  const size_t end = text.substr(0, kMostHeaderBytes).find('\n', first);
  if (end == std::string_view::npos) return Invalid("is cut short");
  if (!text.substr(kMarker.size()).starts_with(kVersionLine))
    return Invalid("has a format that this primcache does not know");
  // Text that is nested deeply would overflow the stack when it is printed.
  const auto header = nlohmann::json::parse(
      text.substr(first, end - first),
      [](int depth, auto /*event*/, auto& /*value*/) { return depth < 4; });
  if (header.at("maker") != Maker()) {
    return Invalid("was made for ", header.at("maker").dump(-1, ' ', true),
                   ", and this is ", Maker().dump());
  }
  size_t offset = end + 1;
  for (const nlohmann::json& listed : header.at("copies")) {
    const size_t size = listed.at("bytes");
    offset = Aligned(offset);
    if (offset > text.size() || size > text.size() - offset)
      return Invalid("is cut short");
    entries_[listed.at("name")] = {{{file.bytes, text.data() + offset}, size},
                                   listed.at("checksum")};
    offset += size;
  }
  return absl::OkStatus();
} catch (const nlohmann::json::exception&) {
  return Invalid("has a damaged header");
}

void PackedFile::Report(std::string_view fault) {
  if (quiet_.exchange(true)) return;
  report_(Failure(
      absl::StatusCode::kFailedPrecondition,
      absl::StrCat(path_, " ", fault, "; the weights are packed again")));
}

std::shared_ptr<const void> PackedFile::Find(const std::string& name,
                                             size_t size) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    Report(absl::StrCat("is stale: it lacks the weights ", name));
    return nullptr;
  }
  const Copy& copy = found->second.copy;
  // The name is in the checksum, so a damaged name finds nothing either.
  if (copy.size == size &&
      HashOf(copy.bytes.get(), size, name) == found->second.checksum)
    return copy.bytes;
  Report(absl::StrCat("is damaged at the weights ", name));
  const process::Lock lock(mutex_);
  saved_.erase(name);
  return nullptr;
}

absl::Status PackedFile::Save(const Copies& copies) {
  std::set<std::string> names;
  for (const auto& [name, copy] : copies) names.insert(name);
  const absl::StatusOr<Copy> old = Map(path_);
  if (!absl::IsNotFound(old.status()) &&
      (!old.ok() || !IsPackedFile(TextOf(*old)))) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_, " ",
        old.ok() ? "is not a file of packed weights" : old.status().message(),
        ", so it is left as it is"));
  }
  if (const process::Lock lock(mutex_);
      old.ok() && std::ranges::includes(saved_, names))
    return absl::OkStatus();

  nlohmann::json listed = nlohmann::json::array();
  for (const auto& [name, copy] : copies) {
    listed.push_back({{"name", name},
                      {"bytes", copy.size},
                      {"checksum", HashOf(copy.bytes.get(), copy.size, name)}});
  }
  const std::string header = absl::StrCat(
      kMarker, kVersionLine,
      nlohmann::json{{"maker", Maker()}, {"copies", listed}}.dump(), "\n");
  RETURN_IF_ERROR(process::WriteAtomically(path_, [&](std::FILE* file) {
    constexpr char kZeros[kAlignment] = {};
    size_t offset = std::fwrite(header.data(), 1, header.size(), file);
    for (const auto& [name, copy] : copies) {
      offset += std::fwrite(kZeros, 1, Aligned(offset) - offset, file);
      offset += std::fwrite(copy.bytes.get(), 1, copy.size, file);
    }
  }));
  const process::Lock lock(mutex_);
  saved_ = std::move(names);
  return absl::OkStatus();
}

}  // namespace primcache::runtime
