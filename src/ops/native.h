// Our descriptions as oneDNN's, and back. These throw dnnl::error.

#ifndef PRIMCACHE_OPS_NATIVE_H_
#define PRIMCACHE_OPS_NATIVE_H_

#include <optional>
#include <string>

#include "oneapi/dnnl/dnnl.hpp"
#include "ops/kernel_facts.h"
#include "primcache/signature.h"

#define PRIMCACHE_ONEDNN_AT_LEAST(major, minor) \
  (DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR >= (major) * 100 + (minor))

namespace primcache::ops {

dnnl::memory::data_type Native(DataType type);
dnnl::algorithm Native(Algorithm algorithm);
// For any mode but kDefault.
dnnl::fpmath_mode Native(MathMode mode);
// Each value plus `offset`: oneDNN counts a dilation from 0.
dnnl::memory::dims Native(const Dims& dims, int64_t offset = 0);
// For a normalized description.
dnnl::memory::desc Native(const TensorDesc& desc);

// Nothing if our types and layouts cannot say the same.
std::optional<TensorDesc> FromNative(const dnnl::memory::desc& desc);
// The same for the elements alone, without what oneDNN stores behind them.
std::optional<TensorDesc> ElementsOf(const dnnl::memory::desc& desc);

// As ToString() gives it, or just the dims of a layout that we cannot express.
std::string Text(const dnnl::memory::desc& desc);

// A copy of `desc`; empty for null.
dnnl::memory::desc Clone(const_dnnl_memory_desc_t desc);
dnnl::primitive_desc_base Clone(const_dnnl_primitive_desc_t descriptor);

// A context's mode, or else oneDNN's process-wide one as it is now.
inline MathMode DefaultMathMode(MathMode of_context = MathMode::kDefault) {
  if (of_context != MathMode::kDefault) return of_context;
  dnnl_fpmath_mode_t mode = dnnl_fpmath_mode_strict;
  dnnl_get_default_fpmath_mode(&mode);
  // In the order of dnnl_fpmath_mode_t.
  constexpr MathMode kModes[] = {MathMode::kDefault, MathMode::kBf16,
                                 MathMode::kF16, MathMode::kAny,
                                 MathMode::kTf32};
  static_assert(dnnl_fpmath_mode_any == 3 && dnnl_fpmath_mode_tf32 == 4);
  return mode <= dnnl_fpmath_mode_tf32 ? kModes[mode] : MathMode::kDefault;
}

// Whether oneDNN may use all of an instruction set here.
inline bool Has(dnnl_cpu_isa_t wanted) {
  // oneDNN lets nothing change it once it has been asked for.
  static const dnnl_cpu_isa_t kEffective = dnnl_get_effective_cpu_isa();
  return (kEffective & wanted) == wanted;
}

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_NATIVE_H_
