#include "ops/builder.h"

#include "ops/check.h"
#include "ops/quantization.h"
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
    return *bound_
                .emplace_back(
                    Bound{argument_id, i, Native(signature_.operands[i].desc)})
                .desc;
  }
  return {};
}

std::vector<dnnl::memory::desc> Builder::BindSources() {
  std::vector<dnnl::memory::desc> sources;
  for (int i = 0; i < std::ssize(signature_.operands); ++i) {
    const Operand& operand = signature_.operands[i];
    if (operand.arg != Arg::kSrc || ElementCount(operand.desc.dims) == 0)
      continue;
    bound_.push_back(
        {DNNL_ARG_MULTIPLE_SRC + static_cast<int>(sources.size()), i});
    sources.push_back(Native(operand.desc));
  }
  return sources;
}

void Builder::AddQuantization(dnnl::primitive_attr& attributes) {
  // The zeros that stand in for an empty src must stay zeros.
  const bool over_zeros = ElementCount(signature_.Find(Arg::kSrc)->dims) == 0;
  int src_id = DNNL_ARG_SRC_0;
  for (int i = 0; i < std::ssize(signature_.operands); ++i) {
    const Operand& operand = signature_.operands[i];
    const std::optional<Arg> target = QuantizedArg(operand.arg);
    if (!target || (over_zeros && target != Arg::kDst)) continue;
    int id = target == Arg::kDst       ? DNNL_ARG_DST
             : target == Arg::kWeights ? DNNL_ARG_WEIGHTS
                                       : DNNL_ARG_SRC;
    if (operand.arg == Arg::kSrcScale) id = src_id++;
    bound_.push_back({SetQuantization(signature_, operand, id, attributes), i});
  }
  // Integer weights under a float src are compressed, and expanded to compute.
  const TensorDesc* weights = signature_.Find(Arg::kWeights);
  if (weights != nullptr && !IsFloat(weights->type) &&
      IsFloat(signature_.Find(Arg::kSrc)->type)) {
    // oneDNN expands them to the type of its math mode, so that must be src's.
    const DataType src = signature_.Find(Arg::kSrc)->type;
    attributes.set_fpmath_mode(
        src == DataType::kF32
            ? attributes.get_fpmath_mode()
            : Native(src == DataType::kBf16 ? MathMode::kBf16 : MathMode::kF16),
        /*apply_to_int=*/true);
  }
}

dnnl::memory::desc Builder::BindZeros(DataType type, int argument_id,
                                      const Dims& dims) {
  bound_.push_back({argument_id, kZeros});
  return Native(TensorDesc{type, dims});
}

dnnl::primitive_attr Builder::Attributes(std::vector<PostOpDesc> first) {
  if (signature_.algorithm == Algorithm::kDynamicInt8)
    throw dnnl::error(dnnl_unimplemented,
                      "dynamic int8 is no single primitive");
  dnnl::primitive_attr attributes = BaseAttributes(
      signature_.math == MathMode::kDefault ? math_ : signature_.math);
  AddQuantization(attributes);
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
  const TensorDesc& given = *signature_.Find(Arg::kSrc);
  const dnnl::memory::desc src =
      ElementCount(given.dims) == 0
          ? BindZeros(given.type, DNNL_ARG_SRC_0,
                      signature_.Find(Arg::kDst)->dims)
          : Bind(Arg::kSrc, DNNL_ARG_SRC_0);
  const dnnl::memory::desc zero =
      BindZeros(given.type, DNNL_ARG_SRC_1, Repeat(given.dims.size(), 1));
  return dnnl::binary::primitive_desc(engine_, dnnl::algorithm::binary_add, src,
                                      zero, Bind(Arg::kDst, DNNL_ARG_DST),
                                      Attributes(std::move(functions)));
}

}  // namespace primcache::ops
