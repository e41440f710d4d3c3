// The float tensors of a safetensors file, mapped and not copied.

#ifndef PRIMCACHE_EXAMPLES_DECODER_SAFETENSORS_H_
#define PRIMCACHE_EXAMPLES_DECODER_SAFETENSORS_H_

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "primcache/tensor.h"

namespace examples {

// Values, and what keeps them.
struct Owned {
  primcache::ConstTensor tensor;
  std::shared_ptr<const void> owner;
};

struct Safetensors {
  static absl::StatusOr<Safetensors> Open(const std::string& path);

  // In f32, bf16 or f16, as it is stored. Fails unless the tensor has these
  // dims. A negative one matches any.
  absl::StatusOr<primcache::ConstTensor> Get(const std::string& name,
                                             const primcache::Dims& dims) const;
  // The same, for values that are read once. Their pages leave this process's
  // memory when the owner goes.
  absl::StatusOr<Owned> Borrow(const std::string& name,
                               const primcache::Dims& dims) const;

  // Keeps the tensors' bytes.
  std::shared_ptr<const void> mapping;
  size_t bytes = 0;
  std::map<std::string, primcache::ConstTensor> tensors;
};

}  // namespace examples

#endif  // PRIMCACHE_EXAMPLES_DECODER_SAFETENSORS_H_
