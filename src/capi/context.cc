// All of the C interface but the ops and the devices.

#include <mutex>
#include <optional>

#include "capi/boundary.h"
#include "primcache/profiler.h"
#include "primcache/warm_up.h"

namespace primcache::capi {
namespace {

template <typename T>
std::optional<T> Unless0(auto value) {
  if (value == decltype(value){}) return std::nullopt;
  return T(value);
}

std::optional<bool> Switch(int32_t value) {
  if (value == 0) return std::nullopt;
  return value > 0;
}

template <typename Change>
primcache_status Apply(primcache_context* context, Change change) {
  return Answer([&] { return change(ContextOf(context)), absl::OkStatus(); });
}

// If this throws, it has released them.
std::shared_ptr<const void> OwnerOf(void (*release)(void*), void* owner) {
  if (release == nullptr) return nullptr;
  return std::shared_ptr<void>(owner, release);
}

absl::Status StopProfiler(const char* path) {
  static auto* const mutex = new std::mutex();
  static auto* const unsaved = new std::optional<Trace>();
  const std::lock_guard lock(*mutex);
  const absl::StatusOr<Trace> trace = Profiler::Instance().Stop();
  if (trace.ok()) *unsaved = *trace;
  if (!unsaved->has_value()) return trace.status();
  absl::Status status =
      path != nullptr ? (*unsaved)->Save(path) : absl::OkStatus();
  if (status.ok()) unsaved->reset();
  return status;
}

}  // namespace
}  // namespace primcache::capi

// NOLINTBEGIN(google-build-using-namespace): C's names are global.
using namespace primcache;
using namespace primcache::capi;
// NOLINTEND(google-build-using-namespace)

const char* primcache_version() { return PRIMCACHE_VERSION_TEXT; }

primcache_status primcache_context_create(const primcache_options* options,
                                          primcache_context** context) {
  return Answer([&] {
    Needed(context, "the place for the context") = nullptr;
    const primcache_options given = Read(options);
    Options wanted = {
        .capacity = Unless0<size_t>(given.capacity),
        .budget_bytes = Unless0<size_t>(given.budget_bytes),
        .weight_budget_bytes = Unless0<size_t>(given.weight_budget_bytes),
        .take_over_onednn_cache = Switch(given.take_over_onednn_cache),
        .stats_file = Unless0<std::string>(given.stats_file),
        .metrics_file = Unless0<std::string>(given.metrics_file),
        .manifest = Unless0<std::string>(given.manifest),
        .compile_in_background = Switch(given.compile_in_background),
        .packed_file = Unless0<std::string>(given.packed_file)};
    if (given.shapes != nullptr) {
      const absl::StatusOr<Shapes> shapes = ParseShapes(given.shapes);
      if (!shapes.ok()) return shapes.status();
      wanted.shapes = *shapes;
    }
    if (given.math != nullptr) {
      const absl::StatusOr<MathMode> math = ParseMath(given.math);
      if (!math.ok()) return math.status();
      wanted.math = *math;
    }
    if (given.device_handle != nullptr) {
      if (given.device != nullptr)
        return absl::InvalidArgumentError(
            "set device or device_handle, not both");
      wanted.device = given.device_handle->device;
    }
    if (given.device != nullptr) {
      absl::StatusOr<Device> device = Device::Select(given.device);
      if (!device.ok()) return device.status();
      wanted.device = *std::move(device);
    }
    std::unique_ptr<primcache_context> made(
        new primcache_context{Context(wanted)});
    absl::Status status = made->context.status();
    if (status.ok()) *context = made.release();
    return status;
  });
}

void primcache_context_destroy(primcache_context* context) { delete context; }

primcache_status primcache_set_capacity(primcache_context* context,
                                        size_t primitives) {
  return Apply(context, [&](Context& own) { own.SetCapacity(primitives); });
}
primcache_status primcache_set_budget(primcache_context* context,
                                      size_t bytes) {
  return Apply(context, [&](Context& own) { own.SetBudget(bytes); });
}
primcache_status primcache_clear(primcache_context* context) {
  return Apply(context, [](Context& own) { own.Clear(); });
}
primcache_status primcache_trim(primcache_context* context, size_t keep_bytes) {
  return Apply(context, [&](Context& own) { own.Trim(keep_bytes); });
}

void primcache_set_session(int64_t session) { set_cur_session_id(session); }
int64_t primcache_get_session() { return get_cur_session_id(); }

primcache_status primcache_set_input_shape(const char* shape,
                                           size_t shape_capacity) {
  return Answer([&] {
    set_cur_input_shape(&Needed(shape, "the shape"));
    set_cur_shape_capacity(shape_capacity);
    return absl::OkStatus();
  });
}
primcache_status primcache_set_session_budget(primcache_context* context,
                                              int64_t session, size_t bytes) {
  return Apply(context,
               [&](Context& own) { own.SetSessionBudget(session, bytes); });
}
primcache_status primcache_drop_session(primcache_context* context,
                                        int64_t session) {
  return Apply(context, [&](Context& own) { own.DropSession(session); });
}

primcache_status primcache_weights_create(const DLTensor* values,
                                          void (*release)(void*), void* owner,
                                          primcache_weights** weights) {
  return Answer([&] {
    std::shared_ptr<const void> kept = OwnerOf(release, owner);
    Needed(weights, "the place for the weights") = nullptr;
    const Tensor tensor = TensorOf(Needed(values, "the tensor"), "weights");
    absl::Status status = ByteSize(tensor.desc()).status();
    if (status.ok())
      *weights = new primcache_weights{Weights(tensor, std::move(kept)),
                                       DeviceOf(*values, "weights")};
    return status;
  });
}

primcache_status primcache_weights_hand_over(const DLTensor* values,
                                             void (*release)(void*),
                                             void* owner,
                                             primcache_weights** weights) {
  const primcache_status status =
      primcache_weights_create(values, release, owner, weights);
  // A tensor that is registered already keeps its registration.
  if (status == PRIMCACHE_OK) Weights::HandOver((*weights)->weights, nullptr);
  return status;
}

primcache_status primcache_weights_update(primcache_weights* weights,
                                          const DLTensor* values,
                                          void (*release)(void*), void* owner) {
  return Answer([&] {
    std::shared_ptr<const void> kept = OwnerOf(release, owner);
    CheckDevice("the new tensor",
                DeviceOf(Needed(values, "the tensor"), "weights"),
                "the weights' device", Needed(weights, "the handle").device);
    return weights->weights.Update(TensorOf(*values, "weights"),
                                   std::move(kept));
  });
}

void primcache_weights_destroy(primcache_weights* weights) { delete weights; }

primcache_status primcache_save_packed_weights(primcache_context* context) {
  return Answer([&] { return ContextOf(context).SavePackedWeights(); });
}

primcache_status primcache_quantize_weights(const DLTensor* weights,
                                            int output_dim,
                                            const DLTensor* values,
                                            const DLTensor* scales) {
  const auto on_host = [](const DLTensor* tensor, std::string_view name) {
    CheckDevice(name, DeviceOf(Needed(tensor, name), name), "the host", kHost);
    return TensorOf(*tensor, name);
  };
  return Answer([&] {
    return QuantizeWeights(on_host(weights, "weights"), output_dim,
                           on_host(values, "values"),
                           on_host(scales, "scales"));
  });
}

primcache_status primcache_get_stats(primcache_context* context,
                                     primcache_stats* stats) {
  return Apply(context, [&](const Context& own) {
    const Stats all = own.GetStats();
    Write<primcache_stats>(
        {0, all.total.hits, all.total.misses, all.total.compiles,
         all.total.evictions,
         static_cast<uint64_t>(all.total.compile_time.count()),
         all.ahead.compiles, all.primitives, all.entries, all.bytes.total(),
         all.weights.packs, all.weights.bytes},
        Needed(stats, "the place for the statistics"));
  });
}
primcache_status primcache_save_snapshot(primcache_context* context,
                                         const char* path) {
  return Answer([&] { return ContextOf(context).SaveSnapshot(PathOf(path)); });
}
primcache_status primcache_save_metrics(primcache_context* context,
                                        const char* path) {
  return Answer([&] { return ContextOf(context).SaveMetrics(PathOf(path)); });
}

primcache_status primcache_profiler_start(int collecting) {
  return Answer([&] {
    return Profiler::Instance().Start({.collecting = collecting != 0});
  });
}
primcache_status primcache_profiler_toggle(int collecting) {
  return Answer([&] {
    return Profiler::Instance().toggleCollectionDynamic(collecting != 0);
  });
}
primcache_status primcache_profiler_stop(const char* path) {
  return Answer([&] { return StopProfiler(path); });
}

primcache_status primcache_save_manifest(primcache_context* context,
                                         const char* path) {
  return Answer(
      [&] { return Manifest::Of(ContextOf(context)).Save(PathOf(path)); });
}

primcache_status primcache_warm_up(primcache_context* context, const char* path,
                                   const primcache_weights* const* weights,
                                   size_t weights_count,
                                   primcache_warm_progress* progress) {
  return Answer([&] {
    const absl::StatusOr<Manifest> manifest = Manifest::Load(PathOf(path));
    if (!manifest.ok()) return manifest.status();
    WarmOptions options;
    for (size_t i = 0; i < weights_count; ++i) {
      const primcache_weights& one = Needed(
          (&Needed(weights, "the list of weights"))[i], "a handle in the list");
      if (IsOn(one.device, DlpackOf(ContextOf(context).device())))
        options.weights.push_back(one.weights);
    }
    const absl::StatusOr<WarmProgress> done =
        WarmUp(ContextOf(context), *manifest, std::move(options)).Wait();
    if (done.ok() && progress != nullptr)
      Write<primcache_warm_progress>(
          {0, done->total, done->compiled, done->already_cached, done->failed,
           done->no_room},
          *progress);
    return done.status();
  });
}

primcache_status primcache_await_background_work(primcache_context* context) {
  return Apply(context, [](Context& own) { own.AwaitBackgroundWork(); });
}
