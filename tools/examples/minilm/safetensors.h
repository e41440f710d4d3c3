// The f32 tensors of a safetensors file, mapped and not copied.

#ifndef PRIMCACHE_EXAMPLES_MINILM_SAFETENSORS_H_
#define PRIMCACHE_EXAMPLES_MINILM_SAFETENSORS_H_

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "primcache/tensor.h"

namespace minilm {

struct Safetensors {
  static absl::StatusOr<Safetensors> Open(const std::string& path);

  // Fails unless the tensor has these dims. A negative one matches any.
  absl::StatusOr<primcache::ConstTensor> Get(const std::string& name,
                                             const primcache::Dims& dims) const;

  // Keeps the tensors' bytes.
  std::shared_ptr<const void> mapping;
  std::map<std::string, primcache::ConstTensor> tensors;
};

}  // namespace minilm

#endif  // PRIMCACHE_EXAMPLES_MINILM_SAFETENSORS_H_
