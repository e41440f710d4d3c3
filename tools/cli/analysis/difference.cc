#include "cli/analysis/difference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cli/terminal.h"

namespace primcache::cli {
namespace {

using Names = std::set<std::string>;

// The op without its types and layouts.
std::string WorkOf(const SeenOp& op) {
  if (!op.typed)
    return absl::StrCat(absl::StripSuffix(op.kind, "_v2"), " ", op.propagation,
                        " ", op.problem);
  Signature work = *op.typed;
  work.math = MathMode::kDefault;
  // Not every version logs the other operands in the same way.
  std::erase_if(work.operands, [](const Operand& operand) {
    return operand.arg != Arg::kSrc && operand.arg != Arg::kWeights &&
           operand.arg != Arg::kDst;
  });
  for (Operand& operand : work.operands)
    operand = {operand.arg, {DataType::kF32, operand.desc.dims}};
  return ToString(work);
}

std::string LayoutName(const TensorDesc& desc) {
  if (desc.layout.kind() == Layout::Kind::kStrided) return "strided";
  std::string tag = desc.layout.tag();
  return desc.layout == Layout()
             ? std::string("abcdefgh").substr(0, desc.dims.size())
             : tag;
}

void Add(const SeenOp& op, OpSide& side) {
  side.totals += op.totals;
  if (!op.implementation.empty()) side.kernels.insert(op.implementation);
  if (!op.typed) return;
  std::vector<std::string> layouts;
  std::vector<std::string_view> types;
  for (const Arg arg : {Arg::kSrc, Arg::kWeights, Arg::kDst}) {
    const TensorDesc* desc = op.typed->Find(arg);
    if (desc == nullptr) continue;
    layouts.push_back(LayoutName(*desc));
    types.push_back(Name(desc->type));
  }
  side.layouts.insert(absl::StrJoin(layouts, ":"));
  side.types.insert(absl::StrJoin(types, ":"));
}

std::vector<MatchedOp> Match(const Activity& before, const Activity& after) {
  std::map<std::string, MatchedOp> by_work;
  for (const auto& [activity, side] :
       {std::pair(&before, &MatchedOp::before), {&after, &MatchedOp::after}}) {
    for (const SeenOp& op : activity->ops) {
      if (op.totals.executions + op.totals.misses == 0) continue;
      MatchedOp& matched = by_work[WorkOf(op)];
      matched.kind = absl::StripSuffix(op.kind, "_v2");
      matched.name = absl::StrCat(matched.kind, " ", op.problem);
      Add(op, matched.*side);
    }
  }
  std::vector<MatchedOp> ops;
  ops.reserve(by_work.size());
  for (auto& [work, op] : by_work) ops.push_back(std::move(op));
  return ops;
}

// The median ratio of runs. Reorders are left out, as they come and go with
// layouts.
double ScaleOf(const std::vector<MatchedOp>& ops) {
  std::vector<double> ratios;
  for (const MatchedOp& op : ops) {
    if (op.kind != "reorder" && op.before.totals.executions > 0 &&
        op.after.totals.executions > 0) {
      ratios.push_back(static_cast<double>(op.after.totals.executions) /
                       static_cast<double>(op.before.totals.executions));
    }
  }
  std::ranges::sort(ratios);
  return ratios.empty() ? 1 : ratios[ratios.size() / 2];
}

std::string FromTo(const Names& before, const Names& after) {
  return absl::StrCat(absl::StrJoin(before, " and "), " to ",
                      absl::StrJoin(after, " and "));
}

class Comparer {
 public:
  Comparer(const Activity& before, const Activity& after)
      : before_(before), after_(after) {}

  Difference Take() {
    result_.ops = Match(before_, after_);
    result_.scale = ScaleOf(result_.ops);
    for (MatchedOp& op : result_.ops) {
      ExplainExecutions(op);
      ExplainMisses(op);
    }
    ExplainOtherWork();
    Remark();
    for (const auto& [cause, seconds] : causes_) {
      result_.changes.push_back({cause.first, cause.second, seconds});
      result_.seconds_lost += seconds;
    }
    std::ranges::stable_sort(result_.changes, std::greater(),
                             &Change::seconds_lost);
    std::ranges::stable_sort(result_.ops, std::greater(),
                             &MatchedOp::seconds_lost);
    return std::move(result_);
  }

 private:
  bool Differs(std::string LogHeader::* fact) const {
    return !(before_.header.*fact).empty() && !(after_.header.*fact).empty() &&
           before_.header.*fact != after_.header.*fact;
  }
  std::string Of(std::string LogHeader::* fact) const {
    return absl::StrCat(before_.header.*fact, " to ", after_.header.*fact);
  }
  bool CountsMisses() const { return before_.knows_hits && after_.knows_hits; }
  double ExecutionLost(const Totals& before, const Totals& after) const {
    return after.execute_seconds - result_.scale * before.execute_seconds;
  }

  // Names each change, and charges the op's loss to the first.
  void ExplainExecutions(MatchedOp& op) {
    const auto& [a, b] =
        std::pair<const OpSide&, const OpSide&>(op.before, op.after);
    op.seconds_lost = ExecutionLost(a.totals, b.totals);
    const auto note = [&](const char* topic, const std::string& brief,
                          const std::string& text) {
      if (op.changes.empty()) causes_[{topic, text}] += op.seconds_lost;
      op.changes.push_back(brief);
    };
    if (a.totals.executions + b.totals.executions == 0) return;
    if (a.totals.executions == 0 || b.totals.executions == 0) {
      const std::string where =
          a.totals.executions == 0 ? "only in B" : "only in A";
      return note("ops", where,
                  absl::StrCat("some ", op.kind, " ops run ", where));
    }
    for (const auto& [topic, names] : {std::pair("kernel", &OpSide::kernels),
                                       {"type", &OpSide::types},
                                       {"layout", &OpSide::layouts}}) {
      if (a.*names == b.*names) continue;
      const std::string change = FromTo(a.*names, b.*names);
      note(topic, absl::StrCat(topic, " ", change),
           absl::StrCat("the ", topic, " of ", op.kind, " changed from ",
                        change));
    }
    const double expected =
        result_.scale * static_cast<double>(a.totals.executions);
    if (std::abs(static_cast<double>(b.totals.executions) - expected) >
        expected / 10) {
      note("runs",
           absl::StrCat("runs ", a.totals.executions, " to ",
                        b.totals.executions),
           absl::StrCat("some ", op.kind,
                        " ops run a different number of times"));
    }
    if (!op.changes.empty()) return;
    causes_[Differs(&LogHeader::threads)
                ? Cause("threads", "the thread count changed from " +
                                       Of(&LogHeader::threads))
                : Cause("unchanged",
                        "ops whose kernels and layouts are the same")] +=
        op.seconds_lost;
  }

  void ExplainMisses(MatchedOp& op) {
    if (!CountsMisses()) return;
    const Totals& a = op.before.totals;
    const Totals& b = op.after.totals;
    const double lost = b.compile_seconds - a.compile_seconds;
    op.seconds_lost += lost;
    if (a.misses != b.misses && a.executions > 0 && b.executions > 0)
      op.changes.push_back(absl::StrCat("misses ", a.misses, " to ", b.misses));
    causes_[before_.total.misses == after_.total.misses
                ? Cause("compiles", "compiling, for as many misses")
                : Cause("misses",
                        absl::StrCat("the misses went from ",
                                     FormatCount(before_.total.misses), " to ",
                                     FormatCount(after_.total.misses)))] +=
        lost;
  }

  void ExplainOtherWork() {
    for (const auto& [topic, text, work] :
         {std::tuple("graph", "graph partitions, beyond their primitives",
                     &OtherWork::graph),
          {"microkernels", "microkernels", &OtherWork::microkernels}}) {
      const Totals& a = before_.other.*work;
      const Totals& b = after_.other.*work;
      if (a.seconds() + b.seconds() > 0)
        causes_[{topic, text}] =
            ExecutionLost(a, b) +
            (CountsMisses() ? b.compile_seconds - a.compile_seconds : 0);
    }
  }

  void Remark() {
    std::vector<std::string>& remarks = result_.remarks;
    for (const auto& [what, fact] :
         {std::pair("oneDNN's version", &LogHeader::version),
          {"The instruction set", &LogHeader::instruction_set},
          {"The thread count", &LogHeader::threads}}) {
      if (Differs(fact))
        remarks.push_back(absl::StrCat(what, " changed from ", Of(fact), "."));
    }
    if (before_.header.threads.empty() || after_.header.threads.empty())
      remarks.emplace_back(
          "A file does not give its thread count, so a change in that cannot "
          "be seen.");
    if (!CountsMisses())
      remarks.emplace_back(
          "A log has no create lines, so compiles are left out.");
    if (result_.scale != 1) {
      remarks.push_back(
          absl::StrFormat("B ran its ops %.3g times as often as A, so A's "
                          "times of execution are multiplied by that.",
                          result_.scale));
    }
    if (!result_.ops.empty() &&
        std::ranges::none_of(result_.ops, [](const MatchedOp& op) {
          return op.before.totals.executions > 0 &&
                 op.after.totals.executions > 0;
        }))
      remarks.emplace_back(
          "No op is in both files. Are they of the same model and inputs?");
  }

  // A topic and a text.
  using Cause = std::pair<std::string, std::string>;

  const Activity& before_;
  const Activity& after_;
  std::map<Cause, double> causes_;
  Difference result_;
};

}  // namespace

Difference Compare(const Activity& before, const Activity& after) {
  return Comparer(before, after).Take();
}

}  // namespace primcache::cli
