// Seeded data for a replay. What an op reads depends on its signature alone,
// so results are the same in any order, session or cache.

#ifndef PRIMCACHE_CLI_REPLAY_DATA_H_
#define PRIMCACHE_CLI_REPLAY_DATA_H_

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cli/replay/workload.h"
#include "primcache/execute.h"

namespace primcache::cli {

// Bytes that start on a cache line.
class AlignedBytes {
 public:
  explicit AlignedBytes(size_t size = 0) : lines_((size + 63) / 64) {}
  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }
  const std::byte* data() const {
    return reinterpret_cast<const std::byte*>(lines_.data());
  }
  size_t size() const { return lines_.size() * sizeof(Line); }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::vector<Line> lines_;
};

enum class Values { kSigned, kPositive, kSmall };

// Every input of a workload. Tensors are windows on a few long arrays, so that
// a replay's memory is the cache's and not its data's. Immutable.
class Inputs {
 public:
  explicit Inputs(const Workload& workload);

  // For an output, this is what it holds before the op.
  Buffer Get(uint32_t op, size_t operand) const {
    return buffers_[op][operand];
  }

 private:
  std::map<std::pair<DataType, Values>, AlignedBytes> arrays_;
  // Blocked tensors with padding, which must be zero.
  std::map<std::string, AlignedBytes> padded_;
  std::vector<std::vector<Buffer>> buffers_;
};

// One thread's output buffers.
class Outputs {
 public:
  Outputs(const Workload& workload, const Inputs& inputs);

  // The buffers for one execution. With `wipe`, its outputs start as zeros
  // and so cannot pass off an earlier op's values as their own.
  std::span<const Buffer> Prepare(uint32_t op, bool wipe);
  // The sum of the absolute values of the finite outputs of that execution.
  double Checksum(uint32_t op) const;

 private:
  const Workload& workload_;
  const Inputs& inputs_;
  std::map<Arg, AlignedBytes> storage_;
  std::vector<Buffer> buffers_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPLAY_DATA_H_
