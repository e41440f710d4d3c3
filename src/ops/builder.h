// What an op family builds its oneDNN descriptor with. The builder hands out
// each operand's memory descriptor and remembers the argument it was bound to.

#ifndef PRIMCACHE_OPS_BUILDER_H_
#define PRIMCACHE_OPS_BUILDER_H_

#include <optional>
#include <utility>
#include <vector>

#include "oneapi/dnnl/dnnl.hpp"
#include "ops/native.h"
#include "primcache/signature.h"

namespace primcache::ops {

class Builder {
 public:
  static constexpr int kZeros = -1;

  struct Bound {
    int argument_id = 0;
    int operand = kZeros;  // An index into the signature's operands.
    // Set by Bind(), so that compiling need not build it again.
    std::optional<dnnl::memory::desc> desc = {};
  };

  // `math` stands in for MathMode::kDefault.
  Builder(const Signature& signature, const dnnl::engine& engine, MathMode math)
      : signature_(signature), engine_(engine), math_(math) {
    bound_.reserve(signature.operands.size());
  }

  const dnnl::engine& engine() const { return engine_; }

  // The `nth` operand that plays `arg`; an empty descriptor if there is none.
  dnnl::memory::desc Bind(Arg arg, int argument_id, int nth = 0);

  // Those of a sum or a concat, but for the empty ones.
  std::vector<dnnl::memory::desc> BindSources();

  // A plain tensor of zeros. oneDNN leaves dst unwritten when it sums over
  // nothing, so a family sums over one zero instead. Call before Attributes().
  dnnl::memory::desc BindZeros(DataType type, int argument_id,
                               const Dims& dims);

  // The user scratchpad, the math mode, the quantization and the post-ops,
  // which `first` come before. Call once.
  dnnl::primitive_attr Attributes(std::vector<PostOpDesc> first = {});

  // A whole op that applies `functions` and then the post-ops to src, or to
  // zeros if src is empty. It is a binary primitive that adds zero, since those
  // take every kind of post-op.
  dnnl::primitive_desc_base Chain(std::vector<PostOpDesc> functions);

  std::vector<Bound> TakeBound() { return std::move(bound_); }

 private:
  void AddQuantization(dnnl::primitive_attr& attributes);

  const Signature& signature_;
  const dnnl::engine& engine_;
  const MathMode math_;
  std::vector<Bound> bound_;
};

// A user scratchpad and `math`, and nothing else.
dnnl::primitive_attr BaseAttributes(MathMode math);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_BUILDER_H_
