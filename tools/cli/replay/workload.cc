#include "cli/replay/workload.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/terminal.h"
#include "primcache/execute.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

absl::Status CheckSizes(const Signature& op) {
  for (const Operand& operand : op.operands) {
    // A strided view may be small in memory and still describe endless work.
    const bool open = operand.desc.layout == Layout::Any();
    for (const Layout& layout :
         {Layout(), open ? Layout() : operand.desc.layout}) {
      const absl::StatusOr<size_t> bytes =
          ByteSize({operand.desc.type, operand.desc.dims, layout});
      if (bytes.ok() && *bytes <= kMaxTensorBytes) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          Name(op.kind), ": ",
          bytes.ok()
              ? "a tensor is above the limit of " + FormatBytes(kMaxTensorBytes)
              : bytes.status().message()));
    }
  }
  return absl::OkStatus();
}

bool RunsWell(const absl::StatusOr<Description>& description) {
  return description.ok() && !description->reference && !description->copies;
}

// Plain where only oneDNN can express its choice; the op then copies.
Signature Concrete(Signature op) {
  for (Operand& operand : op.operands) {
    if (operand.desc.layout == Layout::Any()) operand.desc.layout = {};
  }
  return op;
}

// The logged layouts, unless another CPU chose them and this one runs them
// badly.
absl::StatusOr<Signature> Adapt(Context& context, const RebuiltOp& op) {
  const absl::StatusOr<Description> logged = Describe(context, op.signature);
  Signature open = op.signature;
  for (size_t i = 0; i < op.chosen.size(); ++i) {
    if (op.chosen[i]) open.operands[i].desc.layout = Layout::Any();
  }
  if (!RunsWell(logged) && open != op.signature) {
    absl::StatusOr<Description> again = Describe(context, open);
    if (RunsWell(again) || (again.ok() && !logged.ok()))
      return Concrete(again->signature);
  }
  if (!logged.ok()) return logged.status();
  return Concrete(logged->signature);
}

// Whether only another machine's oneDNN has this tensor's blocked layout.
bool IsForeign(Context& context, const TensorDesc& desc) {
  if (std::ranges::none_of(desc.layout.tag(), absl::ascii_isdigit))
    return false;
  const auto copies_to = [&](const Layout& layout) {
    const absl::StatusOr<Description> copy =
        Describe(context, {OpKind::kReorder,
                           {{Arg::kSrc, {desc.type, desc.dims}},
                            {Arg::kDst, {desc.type, desc.dims, layout}}}});
    return copy.ok() &&
           (layout == Layout() || !copy->implementation.starts_with("loops:"));
  };
  return !copies_to(desc.layout) && copies_to(Layout());
}

// Without the sizes in a message, so that like failures count together.
std::string Reason(const absl::Status& status) {
  const std::string_view message = status.message();
  const size_t details = message.find(" (");
  if (details == std::string_view::npos) return std::string(message);
  return absl::StrCat(message.substr(0, details),
                      message.substr(message.find(')', details) + 1));
}

struct LogLoader {
  LogLoader(Context& context, Types types)
      : builder(context, types),
        scanner([this](const VerboseLine& line) { Add(line); }) {}

  void Add(const VerboseLine& line) {
    using Event = VerboseLine::Event;
    if (line.event == Event::kExecute)
      builder.Add(line.signature,
                  [&](Types types) { return Rebuild(line, types); });
    unrunnable +=
        line.event == Event::kGraphExecute || line.event == Event::kMicrokernel
            ? 1
            : 0;
  }

  Workload Take() {
    Workload workload = builder.Take();
    workload.damage = scanner.damage();
    if (unrunnable > 0) {
      workload.damage.warnings.push_back(absl::StrCat(
          "only primitives can be run again, so ", FormatCount(unrunnable),
          " executions of graph partitions and microkernels are left out"));
    }
    return workload;
  }

  WorkloadBuilder builder;
  VerboseScanner scanner;
  size_t unrunnable = 0;
};

}  // namespace

absl::StatusOr<Signature> WorkloadBuilder::Fit(
    const absl::StatusOr<RebuiltOp>& op, std::string& change) {
  RETURN_IF_ERROR(op.status());
  RETURN_IF_ERROR(CheckSizes(op->signature));
  change = op->change;
  absl::StatusOr<Signature> fitted = Adapt(context_, *op);
  const std::vector<Operand>& logged = op->signature.operands;
  if (!fitted.ok()) {
    RebuiltOp here = *op;
    for (size_t i = 0; i < here.chosen.size(); ++i) {
      if (!IsForeign(context_, logged[i].desc)) continue;
      here.signature.operands[i].desc.layout = {};
      here.chosen[i] = false;
    }
    if (here.signature == op->signature) return fitted;
    fitted = Adapt(context_, here);
    change = "a layout of another machine is replaced by this one's";
  }
  if (fitted.ok() && fitted->kind == OpKind::kReorder &&
      std::ranges::any_of(logged, [&](const Operand& each) {
        return IsForeign(context_, each.desc);
      }))
    reorders_.emplace_back(workload_.ops.size(), op->signature);
  if (!fitted.ok() || fitted->kind == OpKind::kReorder) return fitted;
  for (const Operand& operand : logged) {
    if (const TensorDesc* desc = fitted->Find(operand.arg);
        desc != nullptr && desc->dims == operand.desc.dims)
      choices_.try_emplace(ToString(operand.desc), desc->layout);
  }
  return fitted;
}

WorkloadBuilder::Seen WorkloadBuilder::Build(Make make) {
  Seen seen;
  absl::StatusOr<Signature> op = Fit(make(Types::kLogged), seen.change);
  if (!op.ok()) {
    const size_t reorders = reorders_.size();
    absl::StatusOr<Signature> nearest = Fit(make(Types::kNearest), seen.change);
    if (!nearest.ok()) return {op.status(), ""};
    if (types_ == Types::kLogged) {
      reorders_.resize(reorders);
      return {absl::UnimplementedError(Reason(op.status()) +
                                       "; --nearest-type runs it in f32"),
              ""};
    }
    op = std::move(nearest);
    seen.change = "a type that this device lacks is run as f32";
  }
  seen.index = static_cast<uint32_t>(workload_.ops.size());
  workload_.ops.push_back(*std::move(op));
  return seen;
}

void WorkloadBuilder::Add(std::string_view name, Make make) {
  const auto [found, is_new] = seen_.try_emplace(name);
  if (is_new) found->second = Build(make);
  const auto& [index, change] = found->second;
  if (!index.ok()) {
    ++workload_.skipped[Reason(index.status())];
    return;
  }
  workload_.sequence.push_back(*index);
  if (!change.empty()) ++workload_.changed[change];
}

// A reorder comes before the op that it is for, so only now is its layout
// known.
Workload WorkloadBuilder::Take() {
  for (auto& [index, op] : reorders_) {
    for (Operand& operand : op.operands) {
      if (IsForeign(context_, operand.desc))
        operand.desc.layout = choices_[ToString(operand.desc)];
    }
    if (absl::StatusOr<Signature> chosen = Adapt(context_, {op, {}});
        chosen.ok())
      workload_.ops[index] = *std::move(chosen);
  }
  return std::move(workload_);
}

absl::StatusOr<Workload> LoadLogs(Context& context,
                                  std::span<const std::string> paths,
                                  Types types) {
  LogLoader loader(context, types);
  for (const std::string& path : paths) {
    TextFile file(path);
    RETURN_IF_ERROR(loader.scanner.Read(file));
  }
  return loader.Take();
}

absl::StatusOr<Workload> LoadLog(Context& context, TextFile& file) {
  LogLoader loader(context, Types::kLogged);
  RETURN_IF_ERROR(loader.scanner.Read(file));
  return loader.Take();
}

}  // namespace primcache::cli
