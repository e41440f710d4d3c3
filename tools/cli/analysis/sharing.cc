#include "cli/analysis/sharing.h"

#include <set>
#include <string>

#include "primcache/execute.h"
#include "primcache/sizing.h"

namespace primcache::cli {

Sharing EstimateSharing(const Activity& activity) {
  // The user's own files are not this context's to write.
  Context context({.stats_file = "",
                   .metrics_file = "",
                   .manifest = "",
                   .shapes = Shapes::kShared});
  Sharing sharing;
  std::set<std::string> seen;
  for (const SeenOp& op : activity.ops) {
    // A primitive that only exists inside another goes with that one.
    if (op.totals.executions == 0) continue;
    absl::StatusOr<Description> described;
    if (op.typed) described = Describe(context, *op.typed);
    if (!described.ok() || !described->why_not_shared.empty()) {
      ++sharing.unshared_signatures;
      ++sharing.compiles;
      sharing.bytes += op.bytes;
      continue;
    }
    ++sharing.shared_signatures;
    for (const Signature& piece : described->pieces) {
      if (!seen.insert(ToString(piece)).second) continue;
      ++sharing.compiles;
      // An image's pieces are matmuls. Another op's are about its own size.
      sharing.bytes += piece.kind == op.typed->kind
                           ? op.bytes
                           : EstimateBytes(piece.kind, "brg", 0);
    }
  }
  return sharing;
}

}  // namespace primcache::cli
