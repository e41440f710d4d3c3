// A list of ops to compile before they are needed, with how hot each is. It
// holds signatures only, so it suits any machine and any version of oneDNN.
// docs/formats.md describes the file.
//
// A plain value: any number of threads may read one, while none changes it.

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
  // An error names the line, or says that the file is from a newer primcache.
  static absl::StatusOr<Manifest> Parse(std::string_view text);
  static absl::StatusOr<Manifest> Load(const std::string& path);

  // These add to the uses of an op that is listed already.
  void Add(const Signature& signature, uint64_t uses = 1);
  void Merge(const Manifest& other);
  // Adds `pattern` with each star replaced by first, first + step and so on up
  // to last, as in "matmul src=f32:*x384 weights=f32:384x64 dst=f32:*x64".
  // Adds nothing if any of them is not a valid op.
  absl::Status AddRange(std::string_view pattern, int64_t first, int64_t last,
                        int64_t step = 1);

  size_t size() const { return entries_.size(); }
  // The hottest first.
  std::vector<Entry> entries() const;

  std::string Text() const;
  // Replaces the file in one step, or leaves it as it was.
  absl::Status Save(const std::string& path) const;

 private:
  // By their text.
  std::map<std::string, Entry> entries_;
};

// The least multiple of `multiple` that is at least `size`. A multiple below 1
// leaves the size as it is.
constexpr int64_t RoundUpToBucket(int64_t size, int64_t multiple) {
  return multiple < 1 ? size : size + (multiple - size % multiple) % multiple;
}

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_MANIFEST_H_
