#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "signature/key.h"
#include "support/every_op.h"
#include "support/status.h"

namespace primcache::test::property_test {
namespace {

template <typename Enum>
void Change(Enum& value) {
  value = static_cast<Enum>(static_cast<int>(value) == 1 ? 2 : 1);
}
void Change(float& value) { value = std::nextafter(value, 9.0F); }
void Change(int64_t& value) { ++value; }
void Change(bool& value) { value = !value; }
void Change(Layout& layout) {
  layout = layout == Layout::Transposed() ? Layout() : Layout::Transposed();
}

// `op` with each one of its values changed. The structured bindings stop this
// from compiling when a member is added and not listed here.
std::vector<Signature> Neighbours(const Signature& op) {
  std::vector<Signature> all;
  Signature copy = op;
  const auto vary = [&](auto& value) {
    const auto before = value;
    Change(value);
    all.push_back(copy);
    value = before;
  };
  const auto vary_list = [&](auto& list) {
    const auto before = list;
    for (int i = 0; i < static_cast<int>(list.size()); ++i) vary(list[i]);
    list.push_back(1);
    all.push_back(copy);
    list = before;
  };
  auto& [kind, operands, algorithm, alpha, beta, epsilon, axis, groups, kernel,
         strides, dilations, pad_begin, pad_end, scales, activation, direction,
         math, post_ops] = copy;
  [&](auto&... values) { (vary(values), ...); }(kind, algorithm, alpha, beta,
                                                epsilon, axis, groups,
                                                activation, direction, math);
  [&](auto&... lists) { (vary_list(lists), ...); }(kernel, strides, dilations,
                                                   pad_begin, pad_end, scales);
  for (auto& [arg, desc, registered] : operands) {
    auto& [type, dims, layout] = desc;
    [&](auto&... values) { (vary(values), ...); }(arg, registered, type,
                                                  layout);
    vary_list(dims);
  }
  for (auto& [function, first, second] : post_ops) {
    [&](auto&... values) { (vary(values), ...); }(function, first, second);
  }
  post_ops.push_back({Algorithm::kTanh});
  all.push_back(copy);
  return all;
}

std::vector<uint64_t> Words(const Signature& op) {
  const Key key(op);
  return {key.words().begin(), key.words().end()};
}

TEST(EveryOp, CoversEveryKindAndArg) {
  std::set<OpKind> kinds;
  std::set<Arg> args;
  for (const Signature& op : EveryOp()) {
    kinds.insert(op.kind);
    for (const Operand& operand : op.operands) args.insert(operand.arg);
  }
  EXPECT_EQ(Name(static_cast<OpKind>(kinds.size() + 1)), "invalid");
  EXPECT_EQ(Name(static_cast<Arg>(args.size())), "invalid");
}

TEST(EveryOp, ChangingAnyOneFieldChangesTheKey) {
  for (const Signature& op : EveryOp()) {
    std::set<std::vector<uint64_t>> keys = {Words(op)};
    for (const Signature& neighbour : Neighbours(op)) {
      EXPECT_TRUE(keys.insert(Words(neighbour)).second) << ToString(neighbour);
    }
  }
}

// As Key(op) spells it, and then what ends a call's key.
template <typename Encoder>
void Spell(const Signature& op, Encoder& encoder) {
  for (const Operand& operand : op.operands)
    encoder.AddOperand(operand.arg, operand.desc, operand.registered);
  ForEachField([&](Field field, std::string_view, auto member) {
    if (!IsDefault(op, member)) encoder.AddField(field, op.*member);
  });
  for (const PostOpDesc& post_op : op.post_ops) encoder.AddPostOp(post_op);
  encoder.EndSignature(1);
  encoder.Add(0);
}

bool Matches(const Signature& stored, const Signature& called) {
  Key key(stored.kind);
  Spell(stored, key);
  // With no room to spare, so that a sanitizer sees a read past the end.
  const std::vector<uint64_t> words(key.words().begin(), key.words().end());
  KeyMatcher matcher(words.data(), called.kind);
  Spell(called, matcher);
  return matcher.matches();
}

TEST(EveryOp, AMatcherTakesItsOwnKeyAndNoOther) {
  const std::vector<Signature> ops = EveryOp();
  for (const Signature& op : ops) {
    for (const Signature& other : ops)
      EXPECT_EQ(Matches(op, other), op == other);
    for (const Signature& neighbour : Neighbours(op)) {
      EXPECT_TRUE(Matches(neighbour, neighbour)) << ToString(neighbour);
      EXPECT_FALSE(Matches(op, neighbour) || Matches(neighbour, op))
          << ToString(neighbour);
    }
  }
}

TEST(EveryOp, TheKeyAndTheTextFormRoundTrip) {
  for (const Signature& op : EveryOp()) {
    for (const Signature& neighbour : Neighbours(op)) {
      const std::string text = ToString(neighbour);
      EXPECT_EQ(ToString(Key::Decode(Words(neighbour))), text);
      const absl::StatusOr<Signature> read = ParseSignature(text);
      ASSERT_OK(read);
      EXPECT_EQ(Words(*read), Words(neighbour)) << text;
    }
  }
}

TEST(EveryOp, AnEqualDescriptionBuiltAfreshHits) {
  Context context;
  for (int pass = 0; pass < 2; ++pass) {
    Sampler random(pass);
    for (const Signature& op : EveryOp())
      EXPECT_OK(Execute(context, op, BuffersFor(op, random)));
  }
  EXPECT_EQ(context.GetStats().total.misses, EveryOp().size());
  EXPECT_EQ(context.GetStats().total.hits, EveryOp().size());
}

TEST(EveryOp, ANeighbourIsDescribedOrRefusedByName) {
  Context context;
  for (const Signature& op : EveryOp()) {
    for (const Signature& neighbour : Neighbours(op)) {
      const absl::Status status = Describe(context, neighbour).status();
      EXPECT_TRUE(status.ok() ||
                  status.message().starts_with(Name(neighbour.kind)))
          << status;
    }
  }
}

}  // namespace
}  // namespace primcache::test::property_test
