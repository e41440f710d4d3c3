// What one thread has lately made and fetched. Nothing can look inside a blob
// of the caller's own type, so this is what such a blob is taken to hold.

#ifndef PRIMCACHE_RUNTIME_BLOB_TRAIL_H_
#define PRIMCACHE_RUNTIME_BLOB_TRAIL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "store/records.h"

namespace primcache::runtime {

class BlobTrail {
 public:
  // Of what is in no cache.
  void NoteKeyless(const std::shared_ptr<store::Slot>& slot) {
    NoteMade({slot, slot->bytes, slot->node.get()});
  }
  void NoteBuffer(const std::shared_ptr<void>& buffer, size_t bytes) {
    NoteMade({buffer, bytes});
  }
  // For a buffer that is now charged as a blob of its own.
  void ForgetBuffer(const std::shared_ptr<void>& buffer);
  // Returns the bytes of those that are still alive, which the caller must
  // charge, and forgets them.
  size_t TakeMade();

  // Of what is in the cache. `name` is the hash of a blob's key.
  enum class Use : uint8_t { kNone, kMiss, kObject, kPrimitive };
  void NoteMiss(uint64_t name) { Note({name, Use::kMiss}); }
  void NoteUse(const store::Slot& slot, Use use) { Note({slot.mark.id, use}); }
  struct Used {
    std::vector<uint64_t> nodes;
    bool primitive = false;
  };
  // What was used since `name` was missed. Nothing if that was not lately.
  Used TakeUsedSince(uint64_t name);

 private:
  static constexpr size_t kLength = 64;

  struct Made {
    std::weak_ptr<void> object;
    size_t bytes;
    // Lives as long as the object does.
    store::Node* node = nullptr;
  };
  struct Step {
    uint64_t id = 0;
    Use use = Use::kNone;
  };

  void NoteMade(Made made);
  void Note(Step step) { steps_[count_++ % kLength] = step; }

  std::vector<Made> made_;
  size_t count_ = 0;
  std::array<Step, kLength> steps_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_BLOB_TRAIL_H_
