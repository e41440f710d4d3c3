// A file of packed weights, mapped read-only so that processes share it.
// docs/formats.md describes it. Thread-safe.

#ifndef PRIMCACHE_WEIGHTS_PACKED_FILE_H_
#define PRIMCACHE_WEIGHTS_PACKED_FILE_H_

#include <atomic>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "plan/packing.h"
#include "process/fork.h"

namespace primcache::weights {

class PackedFile {
 public:
  struct Copy {
    std::shared_ptr<const void> bytes;
    size_t size = 0;
  };
  // By name.
  using Copies = std::map<std::string, Copy>;

  // What the file calls `values` once they are packed so: their hash, any
  // preparation and the two layouts. Empty if text cannot say all of a layout.
  static std::string NameOf(const plan::Preparation* preparation,
                            const plan::Packing& packing, const void* values);

  // Maps the file, if there is one. `report` is told once if it is of no use.
  PackedFile(const std::string& path,
             std::function<void(const absl::Status&)> report);

  // Null unless the file holds that copy, whole.
  std::shared_ptr<const void> Find(const std::string& name, size_t size);
  // Adds these to the file that is now at the path, unless it holds them all.
  absl::Status Save(const Copies& copies);

 private:
  struct Entry {
    bool IsSound(const std::string& name) const;

    Copy copy;
    std::string checksum;
    // How many saves there have been since one that had this copy.
    int age = 0;
  };
  using Entries = std::map<std::string, Entry>;

  static absl::StatusOr<Entries> Parse(const Copy& file);
  // Of the file that is now at the path; none if it is of no use. Fails if it
  // is not ours to replace.
  absl::StatusOr<Entries> Reread() const;
  // Adds `copies`, and drops the entries that have grown too old.
  void Merge(const Copies& copies, Entries& entries);
  static void Write(const Entries& entries, std::FILE* file);
  void Report(std::string_view fault);

  const std::string path_;
  const std::function<void(const absl::Status&)> report_;
  Entries entries_;
  // Whether a copy that is not found needs no report.
  std::atomic<bool> quiet_{false};
  process::Mutex mutex_;
  // The names that this object has put in the file.
  std::set<std::string> saved_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::weights

#endif  // PRIMCACHE_WEIGHTS_PACKED_FILE_H_
