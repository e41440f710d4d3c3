#include "plan/footprint.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/match.h"
#include "oneapi/dnnl/dnnl_debug.h"
#include "primcache/sizing.h"

namespace primcache {
namespace {

struct Estimate {
  OpKind kind;                      // kCustom for any.
  std::string_view implementation;  // A part of its name.
  size_t kibibytes;
  size_t kibibytes_per_post_op;
};

// The first that matches holds.
constexpr Estimate kEstimates[] = {
    {OpKind::kInnerProduct, "brg", 680, 24},
    {OpKind::kMatmul, "brg", 345, 24},
    {OpKind::kRnn, "matmul", 2048, 0},
    {OpKind::kRnn, "brg", 160, 0},
    {OpKind::kCustom, "brg", 64, 16},
    {OpKind::kConvolution, "", 42, 8},
    {OpKind::kDeconvolution, "", 64, 8},
    {OpKind::kMatmul, "", 26, 8},
    {OpKind::kCustom, "", 19, 6},
};

OpKind KindOf(const dnnl::primitive_desc_base& descriptor) {
  return FromName<OpKind>(dnnl_prim_kind2str(static_cast<dnnl_primitive_kind_t>(
                              descriptor.get_kind())))
      .value_or(OpKind::kCustom);
}

}  // namespace

size_t EstimateBytes(OpKind kind, std::string_view implementation,
                     int post_ops) {
  const Estimate* estimate = kEstimates;
  while ((estimate->kind != OpKind::kCustom && estimate->kind != kind) ||
         !absl::StrContains(implementation, estimate->implementation))
    ++estimate;
  return 1024 * (estimate->kibibytes +
                 estimate->kibibytes_per_post_op * std::max(post_ops, 0));
}

size_t plan::EstimateFootprint(const dnnl::primitive_desc_base& descriptor) {
  const_dnnl_primitive_attr_t attributes = nullptr;
  const_dnnl_post_ops_t post_ops = nullptr;
  dnnl_primitive_desc_get_attr(descriptor.get(), &attributes);
  dnnl_primitive_attr_get_post_ops(attributes, &post_ops);
  return EstimateBytes(KindOf(descriptor), descriptor.impl_info_str(),
                       dnnl_post_ops_len(post_ops));
}

}  // namespace primcache
