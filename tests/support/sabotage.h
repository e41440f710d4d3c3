// Makes one of oneDNN's kernels wrong, by standing in front of its execute
// call.

#ifndef PRIMCACHE_SUPPORT_SABOTAGE_H_
#define PRIMCACHE_SUPPORT_SABOTAGE_H_

#include <string>

namespace primcache::test {

// Until the scope ends, each kernel whose name starts with `implementation`
// ruins the last four bytes of its dst. With `dst_bytes`, it does so only for a
// dst of that size. One at a time.
class Sabotage {
 public:
  explicit Sabotage(std::string implementation, size_t dst_bytes = 0);
  ~Sabotage();
  Sabotage(const Sabotage&) = delete;
  Sabotage& operator=(const Sabotage&) = delete;

 private:
  const std::string implementation_;
};

}  // namespace primcache::test

#endif  // PRIMCACHE_SUPPORT_SABOTAGE_H_
