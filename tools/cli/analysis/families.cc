#include "cli/analysis/families.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace primcache::cli {
namespace {

// A problem, cut at its numbers.
struct Sizes {
  struct Size {
    std::string before;
    std::string name;
    int64_t value = 0;
    // Whether the problem's own name for it says that it can vary.
    bool named = false;
    bool may_vary = false;
  };

  // All of the op that no varying size changes.
  std::string skeleton;
  std::vector<Size> sizes;
};

bool IsExtent(std::string_view name) {
  return name == "mb" || name == "t" || name == "m" || name == "b" ||
         (name.size() == 2 && (name[0] == 'i' || name[0] == 'o') &&
          (name[1] == 'd' || name[1] == 'h' || name[1] == 'w'));
}

// A kernel, and so the layouts that it asks for, can change with a size.
std::string WithoutSizes(const SeenOp& op) {
  std::string text = op.kind;
  if (!op.typed) {
    // A backward op: its fields but the implementation, the tensors and the
    // problem.
    for (std::string_view field : absl::StrSplit(op.signature, ',')) {
      if (field.starts_with("backward") || field.starts_with("a"))
        absl::StrAppend(&text, " ", field);
    }
    return text;
  }
  Signature bare = *op.typed;
  // It takes up what a stride leaves over.
  bare.pad_end = {};
  for (Operand& operand : bare.operands) {
    operand.desc.dims = {};
    if (bare.kind != OpKind::kReorder ||
        operand.desc.layout.kind() == Layout::Kind::kStrided)
      operand.desc.layout = {};
  }
  return ToString(bare);
}

Sizes Cut(const SeenOp& op) {
  Sizes cut = {WithoutSizes(op), {}};
  std::string_view text = op.problem;
  const auto take = [&](bool digits) {
    const std::string_view part(text.begin(),
                                std::ranges::find_if(text, [&](char c) {
                                  return absl::ascii_isdigit(c) != digits;
                                }));
    text.remove_prefix(part.size());
    return part;
  };
  const bool named = !text.empty() && absl::ascii_isalpha(text[0]);
  for (int tensor = 0, dim = 0; !text.empty(); ++dim) {
    Sizes::Size size = {std::string(take(false)), {}, 0, named};
    if (size.before.ends_with(':')) ++tensor, dim = 0;
    if (!absl::SimpleAtoi(take(true), &size.value)) size.value = 0;
    size.name =
        named ? size.before.substr(size.before.rfind('_') + 1)
              : absl::StrCat(
                    tensor > 0 ? absl::StrCat("tensor ", tensor, " ") : "",
                    "dim ", dim);
    size.may_vary = !op.packs_weights && op.kind != "custom" &&
                    (!named || IsExtent(size.name));
    absl::StrAppend(&cut.skeleton, " ", size.before,
                    size.may_vary ? "" : absl::StrCat(size.value));
    cut.sizes.push_back(std::move(size));
  }
  return cut;
}

// Among shapes of one sort, a size that varies with the input takes many
// values, and one that differs between layers takes few.
std::vector<bool> WhichVary(const std::vector<const Sizes*>& group) {
  const std::vector<Sizes::Size>& first = group[0]->sizes;
  std::vector<size_t> counts;
  for (size_t i = 0; i < first.size(); ++i) {
    std::set<int64_t> values;
    for (const Sizes* member : group) values.insert(member->sizes[i].value);
    counts.push_back(values.size());
  }
  std::vector<bool> varies;
  varies.reserve(first.size());
  for (size_t i = 0; i < first.size(); ++i)
    varies.push_back(first[i].named
                         ? first[i].may_vary
                         : counts[i] >= 3 &&
                               3 * counts[i] >= std::ranges::max(counts));
  return varies;
}

void Describe(const Activity& activity, const std::vector<Sizes>& cuts,
              Family& family) {
  const std::vector<Sizes::Size>& first = cuts[family.members[0]].sizes;
  family.pattern = activity.ops[family.members[0]].kind + " ";
  for (size_t i = 0; i < first.size(); ++i) {
    VaryingSize size = {first[i].name, 0, 0, {}};
    for (uint32_t member : family.members)
      size.values.push_back(cuts[member].sizes[i].value);
    size.least = std::ranges::min(size.values);
    size.most = std::ranges::max(size.values);
    absl::StrAppend(&family.pattern, first[i].before,
                    size.least < size.most ? "*" : absl::StrCat(size.least));
    if (size.least < size.most && !size.name.starts_with('o'))
      family.sizes.push_back(std::move(size));
  }
  family.pattern += Conversion(activity.ops[family.members[0]]);
  for (uint32_t member : family.members) {
    family.bytes += activity.ops[member].bytes;
    family.totals += activity.ops[member].totals;
  }
}

}  // namespace

std::vector<Family> FindFamilies(const Activity& activity) {
  std::vector<uint32_t> used;
  std::vector<Sizes> cuts(activity.ops.size());
  std::map<std::string, std::vector<const Sizes*>> groups;
  for (const LookUp& look_up : activity.look_ups) {
    Sizes& cut = cuts[look_up.op];
    if (!cut.skeleton.empty()) continue;
    cut = Cut(activity.ops[look_up.op]);
    // Its length, so that no text in a file can make two shapes one skeleton.
    absl::StrAppend(&cut.skeleton, " ", cut.sizes.size());
    used.push_back(look_up.op);
    groups[cut.skeleton].push_back(&cut);
  }
  std::map<std::string, std::vector<bool>> varying;
  for (const auto& [skeleton, group] : groups)
    varying[skeleton] = WhichVary(group);

  std::vector<Family> families;
  absl::flat_hash_map<std::string, size_t> indexes;
  for (uint32_t op : used) {
    const Sizes& cut = cuts[op];
    const std::vector<bool>& varies = varying[cut.skeleton];
    std::string key = cut.skeleton;
    for (size_t i = 0; i < varies.size(); ++i)
      absl::StrAppend(&key, " ", varies[i] ? 0 : cut.sizes[i].value);
    const auto [found, is_new] = indexes.try_emplace(key, families.size());
    if (is_new) families.emplace_back();
    families[found->second].members.push_back(op);
  }
  for (Family& family : families) Describe(activity, cuts, family);
  return families;
}

std::string SizesText(const Family& family) {
  return absl::StrJoin(family.sizes, ", ",
                       [](std::string* out, const VaryingSize& size) {
                         absl::StrAppend(out, size.name, " from ", size.least,
                                         " to ", size.most);
                       });
}

}  // namespace primcache::cli
