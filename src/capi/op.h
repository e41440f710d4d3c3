// A C call's arguments, gathered as a signature and its buffers.

#ifndef PRIMCACHE_CAPI_OP_H_
#define PRIMCACHE_CAPI_OP_H_

#include "absl/container/inlined_vector.h"
#include "capi/boundary.h"
#include "primcache/execute.h"

namespace primcache::capi {

class Op {
 public:
  // Has `describe` add what the op needs, and runs it.
  static primcache_status Run(primcache_context* context, OpKind kind,
                              const DLTensor* dst,
                              const primcache_attributes* attributes,
                              absl::FunctionRef<void(Op&)> describe);

  Op& Add(Arg arg, const DLTensor* tensor);
  Op& Add(Arg arg, primcache_operand operand);
  Op& AddSources(const DLTensor* sources, size_t count);
  Op& SetAlgorithm(const char* name);

  static Dims DimsOf(primcache_sizes sizes);

  Signature signature;

 private:
  Op(DLDevice device, std::string_view whose)
      : device_(device), whose_(whose) {}

  void Add(Arg arg, const ConstTensor& tensor, DLDevice device);
  void AddPostOps(const primcache_post_op* post_ops, size_t count);
  void AddAttributes(const primcache_attributes& attributes);

  const DLDevice device_;
  const std::string_view whose_;
  absl::InlinedVector<Buffer, 8> buffers_;
};

// A C caller leaves at zero what it does not set.
PostOpDesc WithUsualNumbers(Algorithm algorithm, float alpha, float beta);

}  // namespace primcache::capi

#endif  // PRIMCACHE_CAPI_OP_H_
