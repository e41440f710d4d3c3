#include "compose/shared_plan.h"

#include <algorithm>
#include <cstring>

namespace primcache::ops {
namespace {

template <typename T>
void CopyRows(const RowCopy& copy, const std::byte* from, std::byte* to) {
  const bool dense =
      copy.from_steps[1] == sizeof(T) && copy.to_steps[1] == sizeof(T);
  for (int64_t row = 0; row < copy.rows;
       ++row, from += copy.from_steps[0], to += copy.to_steps[0]) {
    if (dense) std::memcpy(to, from, copy.columns * sizeof(T));
    for (int64_t column = 0; !dense && column < copy.columns; ++column)
      std::memcpy(to + column * copy.to_steps[1],
                  from + column * copy.from_steps[1], sizeof(T));
    // After the first row, the padding is copied from the row before.
    std::byte* const rest = to + copy.columns * sizeof(T);
    const int64_t bytes =
        (copy.tile_columns - copy.columns) * int64_t{sizeof(T)};
    if (bytes <= 0) continue;
    if (row > 0) {
      std::memcpy(rest, rest - copy.to_steps[0], bytes);
    } else {
      std::fill_n(reinterpret_cast<T*>(rest), bytes / sizeof(T),
                  static_cast<T>(copy.padding));
    }
  }
  if (copy.tile_rows > copy.rows)
    std::memset(to, 0, (copy.tile_rows - copy.rows) * copy.to_steps[0]);
}

}  // namespace

absl::Status RowCopy::operator()(const HostCall& call) const {
  (element_bytes == 4   ? CopyRows<uint32_t>
   : element_bytes == 2 ? CopyRows<uint16_t>
                        : CopyRows<uint8_t>)(*this, call.at(0), call.at(1));
  return absl::OkStatus();
}

int SharedPlan::Add(const Key& key) {
  const auto found = std::ranges::find_if(pieces, [&](const Piece& piece) {
    return std::ranges::equal(piece.key, key.words());
  });
  if (found != pieces.end()) return static_cast<int>(found - pieces.begin());
  pieces.push_back({{key.words().begin(), key.words().end()}, key.Hash()});
  return static_cast<int>(pieces.size()) - 1;
}

size_t SharedPlan::bytes() const {
  constexpr size_t kDescriptorBytes = 800;
  size_t total = sizeof(*this);
  for (const Piece& piece : pieces)
    total += sizeof(piece) + piece.key.size() * sizeof(uint64_t);
  for (const Loop& loop : loops) {
    for (const Step& step : loop.steps)
      total += sizeof(step) + step.places.size() * sizeof(Place) +
               (step.host ? sizeof(RowCopy) : 0) +
               step.arguments.size() * kDescriptorBytes;
  }
  return total;
}

}  // namespace primcache::ops
