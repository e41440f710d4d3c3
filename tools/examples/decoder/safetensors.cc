#include "examples/decoder/safetensors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "primcache/signature.h"

namespace examples {
namespace {

// Eight bytes give the length of a JSON header, and the data follows that.
std::map<std::string, primcache::ConstTensor> Parse(std::string_view file) {
  uint64_t length = 0;
  file.copy(reinterpret_cast<char*>(&length), sizeof(length));
  const std::string_view rest = file.substr(sizeof(length));
  const std::string_view data = rest.substr(length);
  std::map<std::string, primcache::ConstTensor> tensors;
  const auto header = nlohmann::json::parse(rest.substr(0, length));
  for (const auto& [name, entry] : header.items()) {
    const auto type = primcache::FromName<primcache::DataType>(
        absl::AsciiStrToLower(entry.value("dtype", "")));
    if (!type || BitWidth(*type) < 16) continue;
    const size_t begin = entry.at("data_offsets").at(0);
    const std::string_view bytes = data.substr(
        begin, entry.at("data_offsets").at(1).get<size_t>() - begin);
    const primcache::TensorDesc desc = {
        *type, entry.at("shape").get<std::vector<int64_t>>()};
    if (ByteSize(desc).value_or(SIZE_MAX) != bytes.size() ||
        reinterpret_cast<uintptr_t>(bytes.data()) % (BitWidth(*type) / 8) != 0)
      throw std::length_error(name + " is cut short or misplaced");
    tensors[name] = {bytes.data(), bytes.size(), desc};
  }
  return tensors;
}

}  // namespace

absl::StatusOr<Safetensors> Safetensors::Open(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot open " + path);
  const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (start == MAP_FAILED)
    return absl::InvalidArgumentError(path + " is empty or not a plain file");
  const std::shared_ptr<void> mapping(
      start, [size](void* mapped) { munmap(mapped, size); });
  try {
    return Safetensors{mapping, size,
                       Parse({static_cast<const char*>(start), size})};
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        path + " is not a whole safetensors file: " + error.what());
  }
}

absl::StatusOr<primcache::ConstTensor> Safetensors::Get(
    const std::string& name, const primcache::Dims& dims) const {
  const auto found = tensors.find(name);
  if (found != tensors.end() &&
      std::ranges::equal(found->second.desc().dims, dims,
                         [](int64_t is, int64_t wanted) {
                           return wanted < 0 || is == wanted;
                         }))
    return found->second;
  return absl::NotFoundError("the model has no float tensor " + name +
                             " of the shape that it needs");
}

absl::StatusOr<Owned> Safetensors::Borrow(const std::string& name,
                                          const primcache::Dims& dims) const {
  const absl::StatusOr<primcache::ConstTensor> tensor = Get(name, dims);
  if (!tensor.ok()) return tensor.status();
  // Reading them brings in their neighbours too, up to 2 MiB at once, so the
  // whole file is dropped. What is still needed is simply mapped again.
  const auto drop = [start = mapping, size = bytes](const void* /*data*/) {
    madvise(const_cast<void*>(start.get()), size, MADV_DONTNEED);
  };
  return Owned{*tensor, {tensor->data(), drop}};
}

}  // namespace examples
