#include "runtime/buffer_rules.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "ops/family.h"

namespace primcache::runtime {

BufferRules::BufferRules(const ops::Canonical& op, size_t alignment)
    : sizes_(SizesOf(op, alignment)), pairs_(PairsOf(op, sizes_)) {}

BufferRules::Sizes BufferRules::SizesOf(const ops::Canonical& op,
                                        size_t alignment) {
  Sizes sizes(op.positions.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Operand& operand = op.signature.operands[i];
    const size_t bytes = SpanBytes(operand.desc);
    const size_t unit =
        bytes == 0
            ? 1
            : std::max<size_t>(BitWidth(operand.desc.type) / 8, alignment);
    sizes[op.positions[i]] = {bytes, static_cast<uint8_t>(unit - 1),
                              operand.arg};
  }
  return sizes;
}

BufferRules::Pairs BufferRules::PairsOf(const ops::Canonical& op,
                                        const Sizes& sizes) {
  const std::vector<Operand>& operands = op.signature.operands;
  const bool in_place = ops::FamilyOf(op.signature.kind)->in_place;
  absl::InlinedVector<Pair, 8> pairs;
  for (size_t a = 0; a < operands.size(); ++a) {
    if (!IsOutput(operands[a].arg)) continue;
    for (size_t b = 0; b < operands.size(); ++b) {
      if (b <= a && IsOutput(operands[b].arg)) continue;
      // Their buffer may have been replaced since, and its address reused.
      if (operands[b].registered) continue;
      const size_t output_bytes = sizes[op.positions[a]].bytes;
      const size_t other_bytes = sizes[op.positions[b]].bytes;
      if (output_bytes == 0 || other_bytes == 0) continue;
      pairs.push_back(
          {.before = output_bytes - 1,
           .width = output_bytes + other_bytes - 2,
           .output = static_cast<uint16_t>(op.positions[a]),
           .other = static_cast<uint16_t>(op.positions[b]),
           .in_place = in_place && b == 0 && operands[a].arg == Arg::kDst &&
                       operands[a].desc == operands[b].desc,
           .views =
               operands[a].desc.layout.kind() == Layout::Kind::kStrided ||
                       operands[b].desc.layout.kind() == Layout::Kind::kStrided
                   ? std::make_shared<const Views>(operands[a].desc,
                                                   operands[b].desc)
                   : nullptr});
    }
  }
  return {pairs.begin(), pairs.end()};
}

absl::Status BufferRules::Explain(const Buffer* buffers) const {
  for (size_t i = 0; i < sizes_.size(); ++i) {
    const Size& size = sizes_[i];
    if (size.Accepts(buffers[i])) continue;
    if (buffers[i].data == nullptr) {
      return Invalid("the buffer of ", Name(size.arg), " is null");
    }
    if (buffers[i].bytes < size.bytes) {
      return Invalid("the buffer of ", Name(size.arg), " has ",
                     buffers[i].bytes, " bytes but needs ", size.bytes);
    }
    const size_t unit = size.alignment_mask + 1;
    if (unit > sizeof(float))
      return Invalid("the buffer of ", Name(size.arg), " is not aligned to ",
                     unit, " bytes, as an XPU needs");
    return Invalid("the buffer of ", Name(size.arg), " is not aligned to its ",
                   unit, "-byte elements");
  }
  for (const Pair& pair : pairs_) {
    if (pair.Accepts(buffers)) continue;
    return Invalid(Name(sizes_[pair.output].arg), " overlaps ",
                   Name(sizes_[pair.other].arg), "; give it its own buffer");
  }
  return absl::OkStatus();
}

}  // namespace primcache::runtime
