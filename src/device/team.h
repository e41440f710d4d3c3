// The threads that oneDNN will work with.

#ifndef PRIMCACHE_DEVICE_TEAM_H_
#define PRIMCACHE_DEVICE_TEAM_H_

#include <omp.h>

namespace primcache::device {

// A primitive divides its work at compile time, by the thread count it sees
// then. Given fewer threads it can leave outputs unwritten and report success.
// While a Team lives, oneDNN sees size() threads on this thread, and gets them.
class Team {
 public:
  // As many as the caller asked for, less what OpenMP would withhold.
  Team() : size_(omp_get_max_threads()) {
    if (size_ > 1) Settle(size_);
  }
  // For a primitive compiled for `size` threads. If OpenMP would withhold
  // some, size() is smaller.
  explicit Team(int size) : size_(omp_get_max_threads()) {
    if (size_ > 1 || size > 1) Settle(size);
  }
  ~Team() {
    if (outer_size_ != 0) omp_set_num_threads(outer_size_);
    if (outer_dynamic_) omp_set_dynamic(1);
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return size_; }

 private:
  void Settle(int wanted);

  int size_;
  int outer_size_ = 0;
  bool outer_dynamic_ = false;
};

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_TEAM_H_
