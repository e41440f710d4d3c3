// What a handler returns in place of a oneDNN primitive. Include
// primcache/paddle.h.

#ifndef PRIMCACHE_PADDLE_EXECUTABLE_H_
#define PRIMCACHE_PADDLE_EXECUTABLE_H_

#include <initializer_list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "primcache/paddle/context.h"

namespace primcache::paddle {
#pragma GCC visibility push(default)

using MemoryPointer = std::shared_ptr<dnnl::memory>;

// Takes the place of a oneDNN primitive, and of a std::shared_ptr to one.
// execute() supplies the scratchpad. Copies share the primitive, and keep it
// alive. The context must outlive their calls.
class Executable {
 public:
  // An empty one, whose execute() throws.
  Executable() = default;
  Executable(Context& context, Primitive primitive)
      : context_(&context), primitive_(std::move(primitive)) {}

  const Executable* operator->() const { return this; }
  const Executable& operator*() const { return *this; }
  explicit operator bool() const { return primitive_.has_value(); }
  operator std::shared_ptr<Executable>() const {
    return std::make_shared<Executable>(*this);
  }

  void execute(const dnnl::stream& stream,
               std::initializer_list<Argument> arguments) const {
    Run(stream, arguments);
  }
  void execute(const dnnl::stream& stream,
               const std::unordered_map<int, dnnl::memory>& arguments) const;
  // For a reorder.
  void execute(const dnnl::stream& stream, const dnnl::memory& from,
               const dnnl::memory& to) const {
    Run(stream, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

 private:
  void Run(const dnnl::stream& stream,
           absl::Span<const Argument> arguments) const;

  Context* context_ = nullptr;
  std::optional<Primitive> primitive_;
};

namespace internal {

dnnl::primitive_attr WithUserScratchpad(const dnnl::primitive_attr& attributes);
// Throws unless `engine` is that of `dev_ctx`.
const dnnl::engine& CheckedEngine(const OneDNNContext& dev_ctx,
                                  const dnnl::engine& engine);
// Cached by its two layouts, unless it has `attributes`, which cannot all be
// read.
Executable Reorder(const OneDNNContext& dev_ctx, const dnnl::memory::desc& from,
                   const dnnl::memory::desc& to,
                   const dnnl::primitive_attr* attributes = nullptr);

}  // namespace internal

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_EXECUTABLE_H_
