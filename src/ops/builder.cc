#include "ops/builder.h"

#include "ops/check.h"
#include "ops/window.h"

namespace primcache::ops {

dnnl::primitive_attr BaseAttributes(MathMode math) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(Native(math));
  return attributes;
}

dnnl::memory::desc Builder::Bind(Arg arg, int argument_id, int nth) {
  for (int i = 0; i < std::ssize(signature_.operands); ++i) {
    if (signature_.operands[i].arg != arg || nth-- > 0) continue;
    bound_.push_back({argument_id, i});
    return Native(signature_.operands[i].desc);
  }
  return {};
}

dnnl::memory::desc Builder::BindZeros(Arg arg, int argument_id,
                                      const Dims& dims) {
  bound_.push_back({argument_id, kZeros});
  return Native(TensorDesc{signature_.Find(arg)->type, dims});
}

dnnl::primitive_attr Builder::Attributes(std::vector<PostOpDesc> first) {
  dnnl::primitive_attr attributes = BaseAttributes(
      signature_.math == MathMode::kDefault ? math_ : signature_.math);
  first.insert(first.end(), signature_.post_ops.begin(),
               signature_.post_ops.end());
  if (first.empty()) return attributes;
  dnnl::post_ops chain;
  int binaries = 0;
  for (const PostOpDesc& post_op : first) {
    if (post_op.algorithm == Algorithm::kAccumulate) {
      chain.append_sum(post_op.alpha);
    } else if (IsBinary(post_op.algorithm)) {
      const int id =
          DNNL_ARG_ATTR_MULTIPLE_POST_OP(chain.len()) | DNNL_ARG_SRC_1;
      chain.append_binary(Native(post_op.algorithm),
                          Bind(Arg::kPostOp, id, binaries++));
    } else {
      chain.append_eltwise(Native(post_op.algorithm), post_op.alpha,
                           post_op.beta);
    }
  }
  attributes.set_post_ops(chain);
  return attributes;
}

dnnl::primitive_desc_base Builder::Chain(std::vector<PostOpDesc> functions) {
  const Dims scalar = Repeat(signature_.Find(Arg::kSrc)->dims.size(), 1);
  const dnnl::memory::desc zero = BindZeros(Arg::kSrc, DNNL_ARG_SRC_1, scalar);
  return dnnl::binary::primitive_desc(
      engine_, dnnl::algorithm::binary_add, Bind(Arg::kSrc, DNNL_ARG_SRC_0),
      zero, Bind(Arg::kDst, DNNL_ARG_DST), Attributes(std::move(functions)));
}

}  // namespace primcache::ops
