#include "primcache/context.h"

#include "runtime/runtime.h"

namespace primcache {

Context::Context(const Options& options)
    : runtime_(std::make_shared<runtime::Runtime>(options)) {}

Context::~Context() { Clear(); }

absl::Status Context::status() const { return runtime_->status(); }

void Context::DropSession(SessionId id) { runtime_->store().DropSession(id); }

void Context::Clear() { runtime_->store().Clear(); }

void Context::SetCapacity(size_t primitives) {
  runtime_->store().SetCapacity(primitives);
}

Stats Context::GetStats() const { return runtime_->store().Report(); }

Context& DefaultContext() {
  static auto* const context = new Context();
  return *context;
}

}  // namespace primcache
