#include "weights/packed_file.h"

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

namespace primcache::weights {
namespace {

constexpr std::string_view kMarker = "primcache-packed-weights ";
constexpr std::string_view kVersionLine = "1\n";
constexpr size_t kMostHeaderBytes = size_t{16} << 20;
// Each copy starts at a multiple of this.
constexpr size_t kAlignment = 4096;
// Another model's weights look just like stale ones. So a copy stays through
// this many saves that lack it. One context's saves count as one, except for
// the copies that it saved itself.
constexpr int kOldest = 7;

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

std::string PackedFile::NameOf(const plan::Preparation* preparation,
                               const plan::Packing& packing,
                               const void* values) {
  const std::optional<TensorDesc> from = ops::FromNative(packing.from);
  const std::optional<TensorDesc> to = ops::FromNative(packing.to);
  if (!from || !to) return "";
  return absl::StrCat(
      preparation != nullptr
          ? absl::StrCat(HashOf(values, preparation->given_bytes), " ",
                         preparation->name)
          : HashOf(values, SpanBytes(*from)),
      " ", ToString(*from), " ", ToString(*to));
}

PackedFile::PackedFile(const std::string& path,
                       std::function<void(const absl::Status&)> report)
    : path_(process::Absolute(path)), report_(std::move(report)) {
  const absl::StatusOr<Copy> file = Map(path_);
  absl::StatusOr<Entries> entries = file.ok() ? Parse(*file) : file.status();
  quiet_ = absl::IsNotFound(entries.status());
  if (entries.ok()) {
    entries_ = *std::move(entries);
  } else {
    Report(entries.status().message());
  }
}

// The name is in the checksum, so a damaged name finds nothing either.
bool PackedFile::Entry::IsSound(const std::string& name) const {
  return HashOf(copy.bytes.get(), copy.size, name) == checksum;
}

absl::StatusOr<PackedFile::Entries> PackedFile::Parse(const Copy& file) try {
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
  Entries entries;
  size_t offset = end + 1;
  for (const nlohmann::json& listed : header.at("copies")) {
    const size_t size = listed.at("bytes");
    offset = Aligned(offset);
    if (offset > text.size() || size > text.size() - offset)
      return Invalid("is cut short");
    entries[listed.at("name")] = {
        {{file.bytes, text.data() + offset}, size},
        listed.at("checksum"),
        std::clamp(listed.value("age", 0), 0, kOldest)};
    offset += size;
  }
  return entries;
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
  if (copy.size == size && found->second.IsSound(name)) return copy.bytes;
  Report(absl::StrCat("is damaged at the weights ", name));
  return nullptr;
}

absl::StatusOr<PackedFile::Entries> PackedFile::Reread() const {
  const absl::StatusOr<Copy> file = Map(path_);
  if (absl::IsNotFound(file.status())) return Entries();
  if (file.ok() && IsPackedFile(TextOf(*file)))
    return Parse(*file).value_or(Entries());
  return absl::FailedPreconditionError(absl::StrCat(
      path_, " ",
      file.ok() ? "is not a file of packed weights" : file.status().message(),
      ", so it is left as it is"));
}

absl::Status PackedFile::Save(const Copies& copies) {
  const auto holds_all = [&](const Entries& entries) {
    return !entries.empty() && std::ranges::all_of(copies, [&](auto& wanted) {
      const auto found = entries.find(wanted.first);
      return found != entries.end() && found->second.IsSound(wanted.first);
    });
  };
  // Before the turn to write is taken, which a read-only folder would refuse.
  ASSIGN_OR_RETURN(Entries entries, Reread());
  if (holds_all(entries)) return absl::OkStatus();

  const absl::Status status =
      process::WriteAtomically(path_, [&](std::FILE* file) {
        ASSIGN_OR_RETURN(entries, Reread());
        if (holds_all(entries)) return absl::AlreadyExistsError("");
        Merge(copies, entries);
        Write(entries, file);
        return absl::OkStatus();
      });
  return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

void PackedFile::Merge(const Copies& copies, Entries& entries) {
  {
    const process::Lock lock(mutex_);
    // However often a context saves, it ages others' copies once.
    for (auto& [name, entry] : entries) {
      if (saved_.empty() || saved_.contains(name)) ++entry.age;
    }
    for (const auto& [name, copy] : copies) saved_.insert(name);
    std::erase_if(entries, [&](const auto& old) {
      mutex_.AssertHeld();
      const bool stale = old.second.age > kOldest;
      if (stale && !copies.contains(old.first)) saved_.erase(old.first);
      return stale;
    });
  }
  for (const auto& [name, copy] : copies)
    entries[name] = {copy, HashOf(copy.bytes.get(), copy.size, name)};
}

void PackedFile::Write(const Entries& entries, std::FILE* file) {
  nlohmann::json listed = nlohmann::json::array();
  for (const auto& [name, entry] : entries) {
    listed.push_back({{"name", name},
                      {"bytes", entry.copy.size},
                      {"checksum", entry.checksum},
                      {"age", entry.age}});
  }
  const std::string header = absl::StrCat(
      kMarker, kVersionLine,
      nlohmann::json{{"maker", Maker()}, {"copies", listed}}.dump(), "\n");
  constexpr char kZeros[kAlignment] = {};
  size_t offset = std::fwrite(header.data(), 1, header.size(), file);
  for (const auto& [name, entry] : entries) {
    offset += std::fwrite(kZeros, 1, Aligned(offset) - offset, file);
    offset += std::fwrite(entry.copy.bytes.get(), 1, entry.copy.size, file);
  }
}

}  // namespace primcache::weights
