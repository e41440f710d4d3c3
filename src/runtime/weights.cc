#include "runtime/weights.h"

#include <utility>

#include "ops/native.h"
#include "plan/execution.h"
#include "process/heap.h"
#include "runtime/cached.h"
#include "signature/errors.h"
#include "trace/recorder.h"

namespace primcache::runtime {
namespace {

struct PackedCopy : store::Value {
  static const PackedCopy& Of(const store::Value& value) {
    return static_cast<const PackedCopy&>(value);
  }
  size_t size() const { return packing->to.get_size(); }

  // Held so that the layout keeps its ID for as long as the copy exists.
  std::shared_ptr<const ops::Packing> packing;
  // The copy, or the caller's buffer where the kernel takes that.
  Bytes bytes;
  // In the packed file. Empty if there is none, or the copy cannot go in it.
  std::string name;
  bool mapped = false;
  bool kept = false;
};

absl::StatusOr<Bytes> PackTraced(const ops::Packing& packing,
                                 const Bytes& values, device::Stream& stream) {
  const size_t bytes = packing.to.get_size();
  const bool traced = trace::Collecting();
  const int64_t start = trace::Now();
  Bytes packed;
  {
    const ops::StreamCopySpan span("pack", stream, bytes);
    ASSIGN_OR_RETURN(packed, ops::Pack(packing, values.get(), stream));
  }
  if (traced) {
    trace::Record({.category = trace::Category::kPack,
                   .start = start,
                   .duration = trace::Now() - start,
                   .session = this_thread.session,
                   .bytes = static_cast<int64_t>(bytes)},
                  [&] {
                    return trace::Label{
                        "pack weights",
                        absl::StrCat(ops::Text(packing.from), " to ",
                                     ops::Text(packing.to)),
                        "reorder", stream.engine()->name()};
                  });
  }
  return packed;
}

absl::StatusOr<store::Made> MakeCopy(
    Runtime& runtime, Version& version, bool handed_over,
    const std::shared_ptr<const ops::Packing>& packing,
    device::Stream& stream) {
  auto copy = std::make_shared<PackedCopy>();
  copy->packing = packing;
  PackedFile* const file =
      stream.engine()->asynchronous() ? nullptr : runtime.packed_file();
  copy->bytes = version.KeptAs(*packing);
  copy->kept = copy->bytes != nullptr;
  if (copy->kept && file == nullptr)
    return store::Made{.value = copy, .compiled = false};

  ASSIGN_OR_RETURN(const Version::Source source, version.Values());
  if (!packing->copies) {
    copy->bytes = source.values;
    return store::Made{copy, source.unpacked ? copy->size() : 0};
  }
  if (file != nullptr)
    copy->name = PackedFile::NameOf(*packing, source.values.get());
  if (!copy->kept && !copy->name.empty()) {
    copy->bytes = file->Find(copy->name, copy->size());
    copy->mapped = copy->bytes != nullptr;
  }
  const bool packs = copy->bytes == nullptr;
  if (packs) {
    ASSIGN_OR_RETURN(copy->bytes, PackTraced(*packing, source.values, stream));
  }
  if (handed_over && !copy->kept)
    copy->kept = version.Keep(copy->bytes, packing, stream);
  return store::Made{.value = copy,
                     .bytes = copy->kept || copy->mapped ? 0 : copy->size(),
                     .compiled = packs};
}

}  // namespace

absl::StatusOr<std::shared_ptr<store::Slot>> Pack(
    Runtime& runtime, Worker& worker, const Registration& registration,
    const std::shared_ptr<const ops::Packing>& packing) {
  // While this is held the version's session cannot be dropped, so no copy is
  // cached after that.
  const std::shared_ptr<Version> version = registration.current();
  version->AddUser(runtime);
  const PackedKey key(version->id(), packing->id);
  if (const auto* slot = worker.weights_table().Find(View(key))) return *slot;
  ASSIGN_OR_RETURN(store::Resolved resolved,
                   runtime.weights().Resolve(
                       worker.weights_table(),
                       {View(key),
                        View(key),
                        packing->copies ? OpKind::kReorder : OpKind::kCustom,
                        {.session = version->id(), .thread = worker.thread()}},
                       [&] {
                         return device::Guard([&] {
                           return MakeCopy(runtime, *version,
                                           registration.handed_over, packing,
                                           worker.stream());
                         });
                       },
                       [](const store::Value& value) {
                         auto slot = std::make_shared<PackedSlot>();
                         slot->data = PackedCopy::Of(value).bytes.get();
                         return slot;
                       }));
  if (resolved.miss && registration.handed_over &&
      runtime.settings().return_memory)
    process::GiveBackReleased();
  return std::move(resolved.slot);
}

void CountUnchargedCopies(Runtime& runtime, WeightStats& stats) {
  for (const store::Listed& listed : runtime.weights().List()) {
    const PackedCopy& copy = PackedCopy::Of(*listed.node->value);
    if (copy.mapped || copy.kept)
      (copy.mapped ? stats.mapped_bytes : stats.kept_bytes) += copy.size();
  }
}

absl::Status SavePackedCopies(Runtime& runtime) {
  RETURN_IF_ERROR(runtime.status());
  if (runtime.packed_file() == nullptr)
    return absl::FailedPreconditionError(
        "there is no file to save packed weights to; set Options::packed_file");
  PackedFile::Copies copies;
  for (const store::Listed& listed : runtime.weights().List()) {
    const PackedCopy& copy = PackedCopy::Of(*listed.node->value);
    if (!copy.name.empty()) copies[copy.name] = {copy.bytes, copy.size()};
  }
  return runtime.packed_file()->Save(copies);
}

}  // namespace primcache::runtime
