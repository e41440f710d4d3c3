// Looking at ops as they run: argument dumps, and comparison with a reference.
// Neither moves a counter or shows in a trace. These are plain values, for
// Options or for Context::SetDump() and SetCompare().
//
// A sink is called on the op's thread, so on many at once. Ops that it runs are
// not dumped, compared or profiled.

#ifndef PRIMCACHE_INSPECT_H_
#define PRIMCACHE_INSPECT_H_

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "primcache/signature.h"

namespace primcache {
#pragma GCC visibility push(default)

struct DumpOptions {
  // 0 is off. 1 names the op; 2 adds types, dims, layouts and the device; 3
  // adds values. PRIMCACHE_DUMP_OP_ARGS.
  int level = 0;
  // All if empty. PRIMCACHE_DUMP_OPS, such as "matmul,custom".
  std::vector<OpKind> ops = {};
  // Shown for each tensor.
  size_t most_values = 16;
  // If set, level 3 also saves each tensor there as a .npy file.
  // PRIMCACHE_DUMP_DIR.
  std::string directory = {};
  // Gets one record for each op. Standard error if empty.
  std::function<void(std::string_view record)> sink = {};
};

// An output that differs from the reference's.
struct Mismatch {
  std::string op;  // The signature, or a caller-made primitive's key.
  std::string implementation;
  std::string reference_implementation;
  std::string output;
  size_t count = 0;
  size_t elements = 0;
  // The first bad element, in row-major order.
  std::vector<int64_t> first_index;
  double first_value = 0;
  double first_expected = 0;
  // Infinite if a NaN or an infinity is wrong.
  double largest_error = 0;
};

std::string ToString(const Mismatch& mismatch);

// An element is bad if it is further from the reference's than
//   tolerance x (|that| + the root mean square of the reference's tensor).
// An integer may be off by 1 more. Under 16-bit floats or a relaxed math mode,
// the tolerance is at least 0.02.
struct CompareOptions {
  // PRIMCACHE_COMPARE.
  bool enabled = false;
  // All if empty. PRIMCACHE_COMPARE_OPS.
  std::vector<OpKind> ops = {};
  double tolerance = 1e-4;
  // If false, a NaN is bad even where the reference has one too.
  bool nans_match = true;
  // Standard error if empty. The op itself succeeds.
  std::function<void(const Mismatch&)> sink = {};
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_INSPECT_H_
