#include "primcache/blobs.h"

#include <algorithm>
#include <string>
#include <unordered_set>
#include <utility>

#include "device/memory_owner.h"
#include "plan/compile.h"
#include "plan/footprint.h"
#include "runtime/custom_binding.h"

namespace primcache::blobs {
namespace {

using runtime::BlobTrail;
using runtime::Cached;
using runtime::CachedPlan;
using runtime::CustomBinding;
using runtime::Runtime;
using runtime::this_thread;
using SlotPointer = std::shared_ptr<store::Slot>;

// The value, its node and the allocator's share.
constexpr size_t kObjectBytes = 512;

struct CachedObject : Cached {
  Object object;
  // Of a dnnl::memory: the thread that stored it, and where it pointed then.
  uint64_t thread = 0;
  void* data = nullptr;
};

// Null unless the object is a memory object over one buffer.
const dnnl::memory* MemoryIn(const Object& object) {
  if (object.type == nullptr || *object.type != typeid(dnnl::memory))
    return nullptr;
  const auto* memory = static_cast<const dnnl::memory*>(object.value.get());
  return *memory && device::IsOneAddress(*memory) ? memory : nullptr;
}

// An object as one thread sees it.
struct ObjectSlot : store::Slot {
  Object object;
};

// The deleter of a fetched object. It holds this thread's slot, because the
// object's own count is shared between threads.
struct Fetched {
  void operator()(void*) { slot.reset(); }
  const Object& object() const {
    return static_cast<ObjectSlot&>(*slot).object;
  }
  SlotPointer slot;
};

// One call's dealings with one blob.
class Access {
 public:
  // With `own`, it is the blob that is kept private though its name is shared.
  Access(const runtime::CallState& state, const Name& name, bool primitive,
         bool own = false)
      : state_(state),
        name_(name),
        primitive_(primitive),
        own_(own ||
             (this_thread.session == kDefaultSession && !name.across_threads)),
        key_(state_.bits(),
             primitive ? state_.primitive_sort() : UntypedKey::Sort::kObject,
             {name.text, name.part, this_thread.session,
              own_ ? 2 * state_.worker().thread() + (own ? 1 : 0) : 0,
              this_thread.input_shape()}) {}

  const runtime::CallState& state() const { return state_; }
  BlobTrail& trail() const { return state_.worker().trail(); }
  uint64_t hash() const { return key_.Hash(); }
  bool own() const { return own_; }
  Access Own() const { return {state_, name_, primitive_, /*own=*/!own_}; }
  Cached::Label label() const {
    return {get_cur_session_id(), std::string(get_cur_input_shape()),
            name_.owner};
  }

  // Null unless this thread has used the blob before.
  SlotPointer FindAgain() {
    store::Slot* const slot = table().FindNext(key_);
    if (slot == nullptr) return nullptr;
    store().CountHit(table(), *slot);
    return Noted(slot->shared_from_this());
  }
  // Null if there is no such blob.
  SlotPointer FindAnew() {
    return Noted(
        store()
            .Find(table(), Request(),
                  [&](const store::Value& value) { return Bind(value); })
            .slot);
  }
  SlotPointer Find() {
    SlotPointer slot = FindAgain();
    return slot != nullptr ? slot : FindAnew();
  }
  SlotPointer Noted(SlotPointer slot) const {
    if (slot != nullptr)
      trail().NoteUse(*slot, primitive_ ? BlobTrail::Use::kPrimitive
                                        : BlobTrail::Use::kObject);
    return slot;
  }

  absl::StatusOr<store::Resolved> Add(store::Store::Make make) {
    return store().Resolve(
        table(), Request(), make,
        [&](const store::Value& value) { return Bind(value); });
  }

  void Replace(store::Made made) {
    SlotPointer slot;
    store().Replace(
        table(), Request(), std::move(made),
        [&](const store::Value& value) { return slot = Bind(value); });
    Noted(slot);
  }
  void Erase() { store().Erase(runtime::View(key_)); }

 private:
  store::Store& store() { return state_.runtime().store(); }
  store::FrontTable& table() { return state_.worker().table(); }

  store::Request Request() {
    store::Scope scope = state_.scope(shape_);
    scope.across_threads = !own_;
    const store::KeyView view = runtime::View(key_);
    return {view, view, OpKind::kCustom, scope, own_};
  }

  SlotPointer Bind(const store::Value& value) const {
    if (primitive_)
      return std::make_shared<CustomBinding>(
          state_.runtime(), CachedPlan::Of(value), state_.worker().id());
    const auto& cached = static_cast<const CachedObject&>(value);
    auto slot = std::make_shared<ObjectSlot>();
    slot->bytes = sizeof(ObjectSlot);
    slot->object = cached.object;
    if (const dnnl::memory* memory = MemoryIn(cached.object);
        memory != nullptr && cached.thread != state_.worker().thread()) {
      slot->bytes += plan::kMemoryObjectBytes;
      // The object that was stored may be what keeps the buffer alive.
      const auto both =
          std::make_shared<std::pair<std::shared_ptr<void>, dnnl::memory>>(
              cached.object.value, device::ViewOf(*memory, cached.data));
      slot->object.value = {both, &both->second};
    }
    return slot;
  }

  const runtime::CallState& state_;
  const Name& name_;
  const bool primitive_;
  const bool own_;
  const UntypedKey key_;
  std::string shape_;
};

// Guards `function`, and names the blob in its errors.
template <typename Result, typename Function>
Result With(Context& context, const Name& name, bool primitive,
            Function function) {
  Result result = device::Guard([&]() -> Result {
    Runtime& runtime = Runtime::Of(context);
    if (!runtime.Usable()) return runtime.status();
    const runtime::CallState state(runtime);
    Access access(state, name, primitive);
    return function(access);
  });
  if (result.ok()) return result;
  return About("blob", name.text, StatusOf(result));
}

const std::optional<Cached::Label>& LabelOf(const store::Node& node) {
  return static_cast<const Cached&>(*node.value).label;
}

}  // namespace

absl::Status Set(Context& context, const Name& name, Object object,
                 size_t bytes, Holds holds) {
  return With<absl::Status>(context, name, false, [&](Access& access) {
    if (bytes > kUnlimited / 2)
      return Invalid("its size, ", bytes, " bytes, overflows");
    Access own = access.Own();
    if (object.value == nullptr)
      return access.Erase(), own.Erase(), absl::OkStatus();
    auto cached = std::make_shared<CachedObject>();
    cached->label = access.label();
    // Or each fetch and store of one object would hold on to the one before.
    if (const auto* fetched = std::get_deleter<Fetched>(object.value))
      object.value = {fetched->object().value, object.value.get()};
    BlobTrail& trail = access.trail();
    if (const dnnl::memory* memory = MemoryIn(object)) {
      cached->thread = access.state().worker().thread();
      cached->data = memory->get_data_handle();
      trail.ForgetBuffer(device::OwnerOf(*memory));
    }
    cached->object = std::move(object);
    BlobTrail::Used used = trail.TakeUsedSince(access.hash());
    const size_t made = holds == Holds::kUnknown ? trail.TakeMade() : 0;
    const bool is_private = holds == Holds::kPrimitives || made > 0 ||
                            (holds == Holds::kUnknown && used.primitive);
    (is_private ? own : access)
        .Replace(
            {.value = std::move(cached),
             .bytes = std::max(bytes, made) + kObjectBytes + name.text.size(),
             .parts = std::move(used.nodes)});
    if (!access.own()) (is_private ? access : own).Erase();
    return absl::OkStatus();
  });
}

absl::StatusOr<Object> Get(Context& context, const Name& name) {
  return With<absl::StatusOr<Object>>(
      context, name, false, [](Access& access) -> Object {
        SlotPointer slot = access.FindAgain();
        if (slot == nullptr && !access.own()) slot = access.Own().FindAgain();
        if (slot == nullptr) slot = access.FindAnew();
        if (slot == nullptr)
          return access.trail().NoteMiss(access.hash()), Object{};
        Fetched fetched = {std::move(slot)};
        const Object& object = fetched.object();
        return {{object.value.get(), std::move(fetched)}, object.type};
      });
}

absl::StatusOr<dnnl::memory> Allocate(Context& context,
                                      const dnnl::memory::desc& desc) {
  return device::Guard([&]() -> absl::StatusOr<dnnl::memory> {
    Runtime& runtime = Runtime::Of(context);
    if (!runtime.Usable()) return runtime.status();
    dnnl::memory memory = runtime.engine()->Allocate(desc);
    runtime.IdleWorker().trail().NoteBuffer(device::OwnerOf(memory),
                                            desc.get_size());
    return memory;
  });
}

absl::StatusOr<size_t> BytesOf(Context& context,
                               const dnnl::primitive& primitive) {
  return device::Guard([&]() -> absl::StatusOr<size_t> {
    Runtime& runtime = Runtime::Of(context);
    if (!runtime.Usable()) return runtime.status();
    if (!primitive) return 0;
    const runtime::CallState state(runtime);
    const dnnl::primitive_desc_base descriptor =
        ops::Clone(primitive.get_primitive_desc());
    ASSIGN_OR_RETURN(const store::Made made, runtime::MakePlan(runtime, [&] {
                       return plan::CompileCustom(descriptor, state.target(),
                                                  primitive);
                     }));
    // It may have a scratchpad of its own.
    return made.bytes +
           descriptor.query_s64(dnnl::query::memory_consumption_s64);
  });
}

size_t BytesOf(const dnnl::primitive_desc_base& descriptor) {
  return descriptor ? plan::EstimateFootprint(descriptor) : 0;
}

absl::StatusOr<Primitive> GetPrimitive(Context& context, const Name& name,
                                       PrimitiveFactory factory) {
  return With<absl::StatusOr<Primitive>>(
      context, name, true, [&](Access& access) -> absl::StatusOr<Primitive> {
        SlotPointer slot = access.Find();
        if (slot != nullptr) return CustomBinding::Handle(std::move(slot));
        const Cached::Label label = access.label();
        ASSIGN_OR_RETURN(store::Resolved added, access.Add([&] {
          return runtime::MakeCustom(name.text, factory, access.state(), label);
        }));
        access.Noted(added.slot);
        return CustomBinding::Handle(std::move(added),
                                     access.state().runtime());
      });
}

absl::StatusOr<std::optional<Primitive>> FindPrimitive(Context& context,
                                                       const Name& name) {
  return With<absl::StatusOr<std::optional<Primitive>>>(
      context, name, true, [](Access& access) -> std::optional<Primitive> {
        SlotPointer slot = access.Find();
        if (slot == nullptr) return std::nullopt;
        return CustomBinding::Handle(std::move(slot));
      });
}

void Erase(Context& context, const void* owner) {
  Runtime::Of(context).store().EraseIf([&](const store::Node& node) {
    return LabelOf(node) && (owner == nullptr || LabelOf(node)->owner == owner);
  });
}

Counts Count(Context& context) {
  size_t blobs = 0;
  std::unordered_set<std::string> shapes;
  for (const store::Listed& listed : Runtime::Of(context).store().List()) {
    if (const auto& label = LabelOf(*listed.node)) {
      ++blobs;
      if (label->session == get_cur_session_id()) shapes.insert(label->shape);
    }
  }
  return {blobs, shapes.size()};
}

}  // namespace primcache::blobs
