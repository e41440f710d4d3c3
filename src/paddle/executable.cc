#include "primcache/paddle/executable.h"

#include "absl/container/inlined_vector.h"
#include "paddle/shared.h"
#include "primcache/paddle/key.h"

namespace primcache::paddle {

void Executable::execute(
    const dnnl::stream& stream,
    const std::unordered_map<int, dnnl::memory>& arguments) const {
  absl::InlinedVector<Argument, 8> list;
  for (const auto& [id, memory] : arguments) list.emplace_back(id, memory);
  Run(stream, list);
}

void Executable::Run([[maybe_unused]] const dnnl::stream& stream,
                     absl::Span<const Argument> arguments) const {
  if (!primitive_)
    throw Error(absl::FailedPreconditionError(
        "the Executable is empty; assign a handler's primitive to it first"));
#ifdef DNNL_WITH_SYCL
  if (stream) dnnl::stream(stream).wait();
#endif
  Error::ThrowIfNotOk(primitive_->Execute(*context_, arguments));
  // A kernel frees its temporaries as soon as it has called wait().
  if (const DeviceStream* scoped = StreamScope::Current())
    Error::ThrowIfNotOk(scoped->Wait());
}

namespace internal {

dnnl::primitive_attr WithUserScratchpad(
    const dnnl::primitive_attr& attributes) {
  // Copying the C++ object would only share the caller's.
  dnnl_primitive_attr_t clone = nullptr;
  dnnl::error::wrap_c_api(dnnl_primitive_attr_clone(&clone, attributes.get()),
                          "could not copy the attributes");
  dnnl::primitive_attr copy(clone);
  copy.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return copy;
}

const dnnl::engine& CheckedEngine(const OneDNNContext& dev_ctx,
                                  const dnnl::engine& engine) {
  if (engine == dev_ctx.GetEngine()) return dev_ctx.GetEngine();
  throw Error(absl::InvalidArgumentError(
      "a handler's engine must come from GetEngine(); to use your own, give "
      "AdoptEngine() to the context's Options::device"));
}

Executable Reorder(const OneDNNContext& dev_ctx, const dnnl::memory::desc& from,
                   const dnnl::memory::desc& to,
                   const dnnl::primitive_attr* attributes) {
  Context& context = dev_ctx.context();
  const auto describe = [&](const dnnl::engine& engine,
                            dnnl::primitive_attr& used) {
    if (attributes != nullptr) used = WithUserScratchpad(*attributes);
    return dnnl::reorder::primitive_desc(engine, from, engine, to, used);
  };
  if (attributes == nullptr) {
    std::string key = "reorder";
    AppendLayout(key, from);
    AppendLayout(key, to);
    Primitive cached = Take(blobs::GetPrimitive(
        context, OneDNNContext::tls().NameOf(key, kReorderPart), describe));
    // Two descriptors can differ in what is not in the key.
    if (cached.ArgumentDesc(DNNL_ARG_FROM) == from &&
        cached.ArgumentDesc(DNNL_ARG_TO) == to)
      return {context, std::move(cached)};
  }
  return {context, Take(MakePrimitive(context, describe))};
}

}  // namespace internal
}  // namespace primcache::paddle
