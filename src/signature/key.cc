#include "signature/key.h"

#include <algorithm>
#include <vector>

namespace primcache {
namespace {

using Words = std::span<const uint64_t>;

uint8_t ByteAt(uint64_t header, int position) {
  return static_cast<uint8_t>(header >> (8 * position));
}

Record RecordOf(uint64_t header) {
  return static_cast<Record>(ByteAt(header, 0));
}

float ToFloat(uint64_t word) {
  return std::bit_cast<float>(static_cast<uint32_t>(word));
}

Words Take(Words& words, size_t count) {
  const Words taken = words.first(count);
  words = words.subspan(count);
  return taken;
}

template <typename T>
T FromWords(Words words) {
  T value{};
  if constexpr (std::is_same_v<T, Dims>) {
    for (uint64_t word : words) value.push_back(static_cast<int64_t>(word));
  } else if constexpr (std::is_same_v<T, std::vector<float>>) {
    for (uint64_t word : words) value.push_back(ToFloat(word));
  } else if constexpr (std::is_same_v<T, float>) {
    value = ToFloat(words[0]);
  } else {
    value = static_cast<T>(words[0]);
  }
  return value;
}

Operand DecodeOperand(uint64_t header, Words& words) {
  Operand operand;
  operand.arg = static_cast<Arg>(ByteAt(header, 1));
  operand.registered = ByteAt(header, 6) != 0;
  operand.desc.type = static_cast<DataType>(ByteAt(header, 2));
  operand.desc.dims = FromWords<Dims>(Take(words, ByteAt(header, 3)));
  operand.desc.layout =
      LayoutWords::Make(static_cast<Layout::Kind>(ByteAt(header, 4)),
                        FromWords<Dims>(Take(words, ByteAt(header, 5))));
  return operand;
}

}  // namespace

Key::Key(const Signature& signature) : Key(signature.kind) {
  for (const Operand& operand : signature.operands) {
    AddOperand(operand.arg, operand.desc, operand.registered);
  }
  ForEachField([&](Field field, std::string_view, auto member) {
    if (!IsDefault(signature, member)) AddField(field, signature.*member);
  });
  for (const PostOpDesc& post_op : signature.post_ops) AddPostOp(post_op);
}

void Key::Grow(size_t count) {
  const size_t size = words().size();
  const size_t capacity = 2 * (size + count);
  auto larger = std::make_unique<uint64_t[]>(capacity);
  std::copy_n(words_, size, larger.get());
  spilled_ = std::move(larger);
  words_ = spilled_.get();
  end_ = words_ + size;
  limit_ = words_ + capacity;
}

Signature Key::Decode(Words words) {
  Signature signature;
  signature.kind = static_cast<OpKind>(Take(words, 1)[0]);
  signature.operands.reserve(4);
  while (!words.empty() && RecordOf(words[0]) != Record::kEnd) {
    const uint64_t header = Take(words, 1)[0];
    if (RecordOf(header) == Record::kOperand) {
      signature.operands.push_back(DecodeOperand(header, words));
    } else if (RecordOf(header) == Record::kPostOp) {
      const uint64_t floats = Take(words, 1)[0];
      signature.post_ops.push_back({static_cast<Algorithm>(ByteAt(header, 1)),
                                    ToFloat(floats), ToFloat(floats >> 32)});
    } else {
      const Words value = Take(words, header >> 8);
      ForEachField([&]<typename T>(Field field, std::string_view,
                                   T Signature::* member) {
        if (field == static_cast<Field>(ByteAt(header, 0))) {
          signature.*member = FromWords<T>(value);
        }
      });
    }
  }
  return signature;
}

}  // namespace primcache
