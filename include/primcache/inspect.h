// Options for inspecting ops as they run: argument dumps, and comparison with a
// reference. Neither feature changes the cache's counters or appears in a
// trace. The structs are plain values, to put in Options or to pass to
// Context::SetDump() and SetCompare().
//
// A sink is a callback that receives the reports. It is called on the thread
// that runs the op, so many threads may call it at once. Ops that a sink runs
// are not dumped, compared or profiled.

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
  // 0 turns dumps off. 1 prints the op's name; 2 adds types, dims, layouts and
  // the device; 3 adds values. PRIMCACHE_DUMP_OP_ARGS.
  int level = 0;
  // The kinds of op to dump, or empty for all kinds.
  // PRIMCACHE_DUMP_OPS, such as "matmul,custom".
  std::vector<OpKind> ops = {};
  // The most values to print for each tensor.
  size_t most_values = 16;
  // If set, level 3 also saves each tensor in this directory as a .npy file.
  // PRIMCACHE_DUMP_DIR.
  std::string directory = {};
  // Receives one record for each op. If empty, records go to standard error.
  std::function<void(std::string_view record)> sink = {};
};

// Describes an output tensor that differs from the reference result. `count` of
// its `elements` elements are bad.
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
  // Infinite if a mismatch involves a NaN or an infinity.
  double largest_error = 0;
};

std::string ToString(const Mismatch& mismatch);

// An element is bad if it differs from the reference value by more than
//   tolerance x (|reference value| + root mean square of reference tensor).
// An integer may be off by 1 more than that. For 16-bit floats or a relaxed
// math mode, the tolerance is at least 0.02.
struct CompareOptions {
  // PRIMCACHE_COMPARE.
  bool enabled = false;
  // The kinds of op to compare, or empty for all kinds. PRIMCACHE_COMPARE_OPS.
  std::vector<OpKind> ops = {};
  double tolerance = 1e-4;
  // If false, a NaN is bad even where the reference has one too.
  bool nans_match = true;
  // Receives each mismatch. If empty, mismatches go to standard error. An op
  // with a mismatch still succeeds.
  std::function<void(const Mismatch&)> sink = {};
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_INSPECT_H_
