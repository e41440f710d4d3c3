#include "primcache/paddle/context.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace primcache::paddle {
namespace {

constinit std::atomic<uint64_t> last_id = 0;

template <typename Map>
const Map::mapped_type& Named(const Map& map, std::string_view what,
                              const std::string& name) {
  if (const auto found = map.find(name); found != map.end())
    return found->second;
  throw Error(absl::NotFoundError(absl::StrCat(
      "this thread has set no ", what, " \"", absl::CHexEscape(name), "\"")));
}

}  // namespace

const dnnl::engine& OneDNNContextThreadLocals::get_engine() {
  return OneDNNContext::Current().GetEngine();
}

Stream& OneDNNContextThreadLocals::get_stream() {
  thread_local Stream stream;
  // The context that `own` was made for.
  thread_local uint64_t made_for = 0;
  thread_local std::optional<DeviceStream> own;
  const DeviceStream* chosen = StreamScope::Current();
  if (chosen == nullptr) {
    const OneDNNContextThreadLocals& locals = OneDNNContext::tls();
    if (!own || made_for != locals.current_id_) {
      const std::shared_ptr<const OneDNNContext> current =
          locals.current_.lock();
      const absl::StatusOr<Device> device = current != nullptr
                                                ? current->context().device()
                                                : Device::Select("cpu");
      Error::ThrowIfNotOk(device.status());
      absl::StatusOr<DeviceStream> made = device->NewStream();
      Error::ThrowIfNotOk(made.status());
      stream = {};
      own = *std::move(made);
      made_for = locals.current_id_;
    }
    chosen = &*own;
  }
  if (const dnnl::stream& native = NativeStream(*chosen); stream != native)
    stream.reset(native.get(), /*weak=*/true);
  return stream;
}

OneDNNContext::OneDNNContext(Context& context) : OneDNNContext(context, {}) {}

OneDNNContext::OneDNNContext(Context& context, Opaque place)
    : context_(context), place_(std::move(place)), id_(++last_id) {
  Error::ThrowIfNotOk(context.status());
}

const OneDNNContext& OneDNNContext::Current() {
  if (const auto current = tls().current_.lock()) return *current;
  static const auto* const fallback = new OneDNNContext();
  return *fallback;
}

const Opaque& OneDNNContext::GetDnnAttr(const std::string& name) {
  return Named(tls().attributes_, "attribute", name);
}
const std::vector<std::string>& OneDNNContext::GetInputsName(
    const std::string& input) {
  return Named(tls().inputs_, "names for the input", input);
}
const std::vector<std::string>& OneDNNContext::GetOutputsName(
    const std::string& output) {
  return Named(tls().outputs_, "names for the output", output);
}

void OneDNNContext::ClearDnnAttr() {
  tls().attributes_.clear();
  tls().inputs_.clear();
  tls().outputs_.clear();
}

OneDNNContextThreadLocals& OneDNNContext::tls() {
  thread_local OneDNNContextThreadLocals locals;
  return locals;
}

std::shared_ptr<void> OneDNNContext::GetBlobOfType(
    std::string_view name, const std::type_info& type) const {
  absl::StatusOr<blobs::Object> object =
      blobs::Get(context_, tls().NameOf(name));
  Error::ThrowIfNotOk(object.status());
  if (object->value != nullptr && type != typeid(void) &&
      type != *object->type) {
    throw Error(absl::InvalidArgumentError(absl::StrCat(
        "blob \"", absl::CHexEscape(name), "\": it was stored as the type ",
        object->type->name(), " but is asked for as ", type.name())));
  }
  return std::move(object->value);
}

void OneDNNContext::ResetBlobMap(const void* executor) {
  for (size_t blocked = blocked_clearings_; blocked > 0;) {
    if (blocked_clearings_.compare_exchange_weak(blocked, blocked - 1)) return;
  }
  blobs::Erase(context_, executor);
}

}  // namespace primcache::paddle
