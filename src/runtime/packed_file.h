// A file of packed weights, mapped read-only so that processes share it.
// docs/formats.md describes it. Thread-safe.

#ifndef PRIMCACHE_RUNTIME_PACKED_FILE_H_
#define PRIMCACHE_RUNTIME_PACKED_FILE_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "plan/packing.h"
#include "process/fork.h"

namespace primcache::runtime {

class PackedFile {
 public:
  struct Copy {
    std::shared_ptr<const void> bytes;
    size_t size = 0;
  };
  // By name.
  using Copies = std::map<std::string, Copy>;

  // What the file calls `values` once they are packed so: their hash and the
  // two layouts. Empty if text cannot say all of a layout.
  static std::string NameOf(const ops::Packing& packing, const void* values);

  // Maps the file, if there is one. `report` is told once if it is of no use.
  PackedFile(std::string path, std::function<void(const absl::Status&)> report);

  // Null unless the file holds that copy, whole.
  std::shared_ptr<const void> Find(const std::string& name, size_t size);
  // Replaces the file in one step, unless it holds all of these.
  absl::Status Save(const Copies& copies);

 private:
  struct Entry {
    Copy copy;
    std::string checksum;
  };

  absl::Status Open();
  void Report(std::string_view fault);

  const std::string path_;
  const std::function<void(const absl::Status&)> report_;
  std::map<std::string, Entry> entries_;
  // Whether a copy that is not found needs no report.
  std::atomic<bool> quiet_{false};
  process::Mutex mutex_;
  // The names of the sound copies in the file that is now at the path.
  std::set<std::string> saved_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_PACKED_FILE_H_
