#include "cli/analysis/sharing.h"

#include <set>
#include <string>

#include "primcache/execute.h"

namespace primcache::cli {

Sharing EstimateSharing(const Activity& activity) {
  Context context({.shapes = Shapes::kShared});
  Sharing sharing;
  std::set<std::string> seen;
  for (const SeenOp& op : activity.ops) {
    // A primitive that only exists inside another goes with that one.
    if (op.totals.executions == 0) continue;
    absl::StatusOr<Description> described;
    if (op.typed) described = Describe(context, *op.typed);
    if (!described.ok() || described->pieces.empty()) {
      ++sharing.unshared_signatures;
      ++sharing.compiles;
      sharing.bytes += op.bytes;
      continue;
    }
    ++sharing.shared_signatures;
    for (const Signature& piece : described->pieces) {
      if (!seen.insert(ToString(piece)).second) continue;
      ++sharing.compiles;
      // A piece is about as large as a primitive of the same op.
      sharing.bytes += op.bytes;
    }
  }
  return sharing;
}

}  // namespace primcache::cli
