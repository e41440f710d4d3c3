#include "inspect/inspector.h"

#include <algorithm>
#include <cstdio>
#include <optional>
#include <utility>

#include "device/guard.h"
#include "inspect/compare.h"
#include "inspect/dump.h"
#include "process/atomic_file.h"
#include "signature/errors.h"
#include "trace/recorder.h"

namespace primcache::inspect {
namespace {

bool Covers(const std::vector<OpKind>& ops, OpKind kind) {
  return ops.empty() || std::ranges::count(ops, kind) > 0;
}

void Print(std::string_view message) {
  std::fputs(absl::StrCat("primcache compare: ", message, "\n").c_str(),
             stderr);
}

// Runs a part of the inspection, which may throw, as a sink may.
absl::Status Unseen(absl::FunctionRef<absl::Status()> part) {
  const trace::Unobserved unobserved;
  return device::Guard(part);
}

}  // namespace

void Inspector::Change(absl::FunctionRef<void(Settings&)> change) {
  std::shared_ptr<const Settings> old;
  const process::Lock lock(mutex_);
  auto next = std::make_shared<Settings>(settings_ != nullptr ? *settings_
                                                              : Settings{});
  change(*next);
  old = std::exchange(settings_, next);
  modes_ = (next->dump.level > 0 || next->compare.enabled ? kOn : 0) |
           (next->compare.enabled && Covers(next->compare.ops, OpKind::kCustom)
                ? kComparesCustom
                : 0);
}

absl::Status Inspector::SetDump(DumpOptions options) {
  if (options.level < 0 || options.level > 3) {
    return Invalid("the dump level (PRIMCACHE_DUMP_OP_ARGS) is ", options.level,
                   " but must be from 0 to 3");
  }
  options.directory = process::Absolute(options.directory);
  Change([&](Settings& settings) { settings.dump = std::move(options); });
  return absl::OkStatus();
}

absl::Status Inspector::SetCompare(CompareOptions options) {
  if (!(options.tolerance >= 0))
    return Invalid("the tolerance is ", options.tolerance,
                   " but must be 0 or more");
  Change([&](Settings& settings) { settings.compare = std::move(options); });
  return absl::OkStatus();
}

absl::Status Inspector::Run(OpKind kind, device::Stream& stream,
                            absl::FunctionRef<InspectedOp()> describe,
                            absl::FunctionRef<absl::Status()> execute) {
  process::Lock lock(mutex_);
  const std::shared_ptr<const Settings> settings = settings_;
  lock.unlock();
  const bool dumps =
      settings->dump.level > 0 && Covers(settings->dump.ops, kind);
  const bool compares =
      settings->compare.enabled && Covers(settings->compare.ops, kind);
  if ((!dumps && !compares) || trace::Unobserved::InForce()) return execute();

  RETURN_IF_ERROR(stream.Wait());
  const InspectedOp op = describe();
  std::optional<Dump> dump;
  std::optional<ReferenceRun> reference;
  const auto dumping = [&](auto step) {
    if (dumps) Unseen([&] { return step(), absl::OkStatus(); }).IgnoreError();
  };
  dumping([&] { dump.emplace(settings->dump, op); });
  absl::Status comparison;
  if (compares) {
    comparison = Unseen([&]() -> absl::Status {
      ASSIGN_OR_RETURN(reference, RunReference(op));
      return absl::OkStatus();
    });
  }

  absl::Status status = execute();
  status.Update(stream.Wait());

  if (dump) dumping([&] { dump->Finish(); });
  if (reference && status.ok()) {
    comparison = Unseen([&] {
      const std::vector<Mismatch> mismatches =
          Compare(op, *reference, settings->compare);
      ++compared_;
      mismatched_ += mismatches.empty() ? 0 : 1;
      for (const Mismatch& mismatch : mismatches) {
        settings->compare.sink ? settings->compare.sink(mismatch)
                               : Print(ToString(mismatch));
      }
      return absl::OkStatus();
    });
  }
  if (!comparison.ok() && ++failed_ == 1 && !settings->compare.sink) {
    Print(absl::StrCat("a ", Name(kind),
                       " op could not be compared: ", comparison.message()));
  }
  return status;
}

}  // namespace primcache::inspect
