// A manifest lists ops to compile before they are needed, with a count of uses
// for each. It holds only signatures, so it works on any machine and with any
// version of oneDNN. docs/formats.md describes the file.
//
// A Manifest is a plain value. Any number of threads may read one, provided
// that no thread changes it.

#ifndef PRIMCACHE_MANIFEST_H_
#define PRIMCACHE_MANIFEST_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/context.h"
#include "primcache/signature.h"

namespace primcache {
#pragma GCC visibility push(default)

class Manifest {
 public:
  struct Entry {
    Signature signature;
    uint64_t uses = 0;
  };

  // The typed ops that `context` has cached, in all sessions.
  static Manifest Of(const Context& context);
  // On failure, the error names the bad line, or says that the file is from a
  // newer primcache.
  static absl::StatusOr<Manifest> Parse(std::string_view text);
  static absl::StatusOr<Manifest> Load(const std::string& path);

  // If an op is already listed, these add to its count of uses.
  void Add(const Signature& signature, uint64_t uses = 1);
  void Merge(const Manifest& other);
  // Adds one op for each of the sizes first, first + step and so on up to last.
  // The size replaces every `*` in `pattern`, as in
  //   matmul src=f32:*x384 weights=f32:384x64 dst=f32:*x64
  // If any size gives an invalid op, nothing is added.
  absl::Status AddRange(std::string_view pattern, int64_t first, int64_t last,
                        int64_t step = 1);

  size_t size() const { return entries_.size(); }
  // The listed ops, the most used first.
  std::vector<Entry> entries() const;

  std::string Text() const;
  // Replaces the file atomically. On failure, the file is unchanged.
  absl::Status Save(const std::string& path) const;

 private:
  // Keyed by the signature's text.
  std::map<std::string, Entry> entries_;
};

// Rounds `size` up to a multiple of `multiple`. If `multiple` is below 1,
// returns `size` unchanged.
constexpr int64_t RoundUpToBucket(int64_t size, int64_t multiple) {
  return multiple < 1 ? size : size + (multiple - size % multiple) % multiple;
}

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_MANIFEST_H_
