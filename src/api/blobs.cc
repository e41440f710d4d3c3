#include "primcache/blobs.h"

#include <string>
#include <unordered_set>
#include <utility>

#include "runtime/custom_binding.h"

namespace primcache::blobs {
namespace {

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
};

// The deleter of a fetched object. It holds this thread's slot, because the
// object's own count is shared between threads.
struct Fetched {
  void operator()(void*) { slot.reset(); }
  const Object& object() const {
    return static_cast<const CachedObject&>(*slot->node->value).object;
  }
  SlotPointer slot;
};

// One call's dealings with one blob.
class Access {
 public:
  Access(Runtime& runtime, const Name& name, bool primitive)
      : state_(runtime),
        name_(name),
        primitive_(primitive),
        thread_bound_(this_thread.session == kDefaultSession &&
                      !name.across_threads),
        key_(state_.bits(),
             primitive ? state_.primitive_sort() : UntypedKey::Sort::kObject,
             {name.text, name.part, this_thread.session,
              thread_bound_ ? state_.worker().thread() : 0,
              this_thread.input_shape()}) {}

  const runtime::CallState& state() const { return state_; }
  Cached::Label label() const {
    return {get_cur_session_id(), std::string(get_cur_input_shape()),
            name_.owner};
  }

  // Null if there is no such blob.
  SlotPointer Find() {
    if (store::Slot* slot = table().FindNext(key_)) [[likely]] {
      store().CountHit(table(), *slot);
      return slot->shared_from_this();
    }
    return store()
        .Find(table(), Request(),
              [&](const store::Value& value) { return Bind(value); })
        .slot;
  }

  absl::StatusOr<store::Resolved> Add(store::Store::Make make) {
    return store().Resolve(
        table(), Request(), make,
        [&](const store::Value& value) { return Bind(value); });
  }

  void Replace(store::Made made) {
    store().Replace(table(), Request(), std::move(made),
                    [&](const store::Value& value) { return Bind(value); });
  }
  void Erase() { store().Erase(runtime::View(key_)); }

 private:
  store::Store& store() { return state_.runtime().store(); }
  store::FrontTable& table() { return state_.worker().table(); }

  store::Request Request() {
    store::Scope scope = state_.scope(shape_);
    scope.across_threads = name_.across_threads;
    const store::KeyView view = runtime::View(key_);
    return {view, view, OpKind::kCustom, scope, thread_bound_};
  }

  SlotPointer Bind(const store::Value& value) const {
    if (primitive_)
      return std::make_shared<CustomBinding>(
          state_.runtime(), CachedPlan::Of(value), state_.worker().id());
    auto slot = std::make_shared<store::Slot>();
    slot->bytes = sizeof(store::Slot);
    return slot;
  }

  const runtime::CallState state_;
  const Name& name_;
  const bool primitive_;
  const bool thread_bound_;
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
    Access access(runtime, name, primitive);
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
                 size_t bytes) {
  return With<absl::Status>(context, name, false, [&](Access& access) {
    if (bytes > kUnlimited / 2)
      return Invalid("its size, ", bytes, " bytes, overflows");
    if (object.value == nullptr) return access.Erase(), absl::OkStatus();
    auto cached = std::make_shared<CachedObject>();
    cached->label = access.label();
    // Or each fetch and store of one object would hold on to the one before.
    if (const auto* fetched = std::get_deleter<Fetched>(object.value))
      object.value = {fetched->object().value, object.value.get()};
    cached->object = std::move(object);
    access.Replace(
        {std::move(cached), bytes + kObjectBytes + name.text.size()});
    return absl::OkStatus();
  });
}

absl::StatusOr<Object> Get(Context& context, const Name& name) {
  return With<absl::StatusOr<Object>>(
      context, name, false, [](Access& access) -> Object {
        SlotPointer slot = access.Find();
        if (slot == nullptr) return {};
        Fetched fetched = {std::move(slot)};
        const Object& object = fetched.object();
        return {{object.value.get(), std::move(fetched)}, object.type};
      });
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
