#include "cli/replay/workload.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/status_macros.h"
#include "cli/terminal.h"
#include "primcache/execute.h"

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
  if (absl::Status status = CheckSizes(op.signature); !status.ok())
    return status;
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

// Without the sizes in a message, so that like failures count together.
std::string Reason(const absl::Status& status) {
  const std::string_view message = status.message();
  const size_t details = message.find(" (");
  if (details == std::string_view::npos) return std::string(message);
  return absl::StrCat(message.substr(0, details),
                      message.substr(message.find(')', details) + 1));
}

struct LogLoader {
  explicit LogLoader(Context& context)
      : builder(context), scanner([this](const VerboseLine& line) {
          if (line.event == VerboseLine::Event::kExecute)
            builder.Add(line.signature, [&] { return Rebuild(line); });
        }) {}

  Workload Take() {
    Workload workload = builder.Take();
    workload.damage = scanner.damage();
    return workload;
  }

  WorkloadBuilder builder;
  VerboseScanner scanner;
};

}  // namespace

void WorkloadBuilder::Add(std::string_view name,
                          absl::FunctionRef<absl::StatusOr<RebuiltOp>()> make) {
  const auto [found, is_new] = seen_.try_emplace(name);
  absl::StatusOr<uint32_t>& index = found->second;
  if (is_new) {
    const absl::StatusOr<RebuiltOp> rebuilt = make();
    absl::StatusOr<Signature> op =
        rebuilt.ok() ? Adapt(context_, *rebuilt) : rebuilt.status();
    if (op.ok()) {
      index = static_cast<uint32_t>(workload_.ops.size());
      workload_.ops.push_back(*std::move(op));
    } else {
      index = op.status();
    }
  }
  if (index.ok()) {
    workload_.sequence.push_back(*index);
  } else {
    ++workload_.skipped[Reason(index.status())];
  }
}

absl::StatusOr<Workload> LoadLogs(Context& context,
                                  std::span<const std::string> paths) {
  LogLoader loader(context);
  for (const std::string& path : paths) {
    TextFile file(path);
    TRY(loader.scanner.Read(file));
  }
  return loader.Take();
}

absl::StatusOr<Workload> LoadLog(Context& context, TextFile& file) {
  LogLoader loader(context);
  TRY(loader.scanner.Read(file));
  return loader.Take();
}

}  // namespace primcache::cli
