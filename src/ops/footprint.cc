#include "ops/footprint.h"

#include <string_view>

#include "absl/strings/match.h"

namespace primcache::ops {
namespace {

using Kind = dnnl::primitive::kind;

struct Estimate {
  Kind kind;                        // undef for any.
  std::string_view implementation;  // A part of its name.
  size_t kibibytes;
  size_t kibibytes_per_post_op;
};

// The first that matches holds.
constexpr Estimate kEstimates[] = {
    {Kind::inner_product, "brg", 680, 24},
    {Kind::matmul, "brg", 345, 24},
    {Kind::rnn, "brg", 160, 0},
    {Kind::undef, "brg", 64, 16},
    {Kind::convolution, "", 42, 8},
    {Kind::deconvolution, "", 64, 8},
    {Kind::matmul, "", 26, 8},
    {Kind::undef, "", 19, 6},
};

}  // namespace

size_t EstimateFootprint(const dnnl::primitive_desc_base& descriptor) {
  const auto kind = static_cast<Kind>(descriptor.get_kind());
  const Estimate* estimate = kEstimates;
  while ((estimate->kind != Kind::undef && estimate->kind != kind) ||
         !absl::StrContains(descriptor.impl_info_str(),
                            estimate->implementation)) {
    ++estimate;
  }
  const_dnnl_primitive_attr_t attributes = nullptr;
  const_dnnl_post_ops_t post_ops = nullptr;
  dnnl_primitive_desc_get_attr(descriptor.get(), &attributes);
  dnnl_primitive_attr_get_post_ops(attributes, &post_ops);
  return 1024 * (estimate->kibibytes +
                 estimate->kibibytes_per_post_op * dnnl_post_ops_len(post_ops));
}

}  // namespace primcache::ops
