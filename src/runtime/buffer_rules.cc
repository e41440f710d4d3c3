#include "runtime/buffer_rules.h"

#include <algorithm>

#include "ops/family.h"

namespace primcache::runtime {

BufferRules::BufferRules(const ops::Canonical& op)
    : sizes_(op.positions.size()) {
  const std::vector<Operand>& operands = op.signature.operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const int element = std::max(BitWidth(operands[i].desc.type) / 8, 1);
    sizes_[op.positions[i]] = {SpanBytes(operands[i].desc),
                               static_cast<uint8_t>(element - 1),
                               operands[i].arg, operands[i].registered};
  }
  const bool in_place = ops::FamilyOf(op.signature.kind)->in_place;
  for (size_t a = 0; a < operands.size(); ++a) {
    if (!IsOutput(operands[a].arg)) continue;
    for (size_t b = 0; b < operands.size(); ++b) {
      if (b <= a && IsOutput(operands[b].arg)) continue;
      // Their buffer may have been replaced since, and its address reused.
      if (operands[b].registered) continue;
      Pair pair = {.output_bytes = sizes_[op.positions[a]].bytes,
                   .other_bytes = sizes_[op.positions[b]].bytes,
                   .output = op.positions[a],
                   .other = op.positions[b],
                   .in_place = in_place && b == 0 &&
                               operands[a].arg == Arg::kDst &&
                               operands[a].desc == operands[b].desc};
      if (pair.output_bytes == 0 || pair.other_bytes == 0) continue;
      // Views with gaps, such as two column ranges of one matrix, can
      // interleave without touching. Only a shared start is surely wrong.
      if (operands[a].desc.layout.kind() == Layout::Kind::kStrided ||
          operands[b].desc.layout.kind() == Layout::Kind::kStrided) {
        pair.output_bytes = pair.other_bytes = 1;
      }
      pairs_.push_back(pair);
    }
  }
}

absl::Status BufferRules::Explain(const Buffer* buffers) const {
  for (size_t i = 0; i < sizes_.size(); ++i) {
    const Size& size = sizes_[i];
    if (size.Accepts(buffers[i])) continue;
    if ((buffers[i].registration != nullptr) != size.registered) {
      return Invalid("the signature and the buffer disagree on whether ",
                     Name(size.arg), " is registered");
    }
    if (buffers[i].data == nullptr) {
      return Invalid("the buffer of ", Name(size.arg), " is null");
    }
    if (buffers[i].bytes < size.bytes) {
      return Invalid("the buffer of ", Name(size.arg), " has ",
                     buffers[i].bytes, " bytes but needs ", size.bytes);
    }
    return Invalid("the buffer of ", Name(size.arg), " is not aligned to its ",
                   size.alignment_mask + 1, "-byte elements");
  }
  for (const Pair& pair : pairs_) {
    if (pair.Accepts(buffers)) continue;
    return Invalid(Name(sizes_[pair.output].arg), " overlaps ",
                   Name(sizes_[pair.other].arg), "; give it its own buffer");
  }
  return absl::OkStatus();
}

}  // namespace primcache::runtime
