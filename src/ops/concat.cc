#include <vector>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace concat_ops {
namespace {

absl::Status Check(Signature& op) {
  const std::vector<TensorDesc*> sources = All(op, Arg::kSrc);
  Dims dst = sources[0]->dims;
  RETURN_IF_ERROR(ResolveAxis(op, dst.size()));
  const int axis = static_cast<int>(op.axis);
  for (size_t i = 1; i < sources.size(); ++i) {
    Dims other = sources[i]->dims;
    if (other.size() == dst.size()) other[axis] = dst[axis] += other[axis];
    if (other == dst) continue;
    return Invalid("src ", i, " is ", DimsText(sources[i]->dims),
                   " but src 0 is ", DimsText(sources[0]->dims), "; only dim ",
                   axis, " may differ");
  }
  return ExpectDims(op, Arg::kDst, dst);
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  const std::vector<dnnl::memory::desc> sources = builder.BindSources();
  return dnnl::concat::primitive_desc(
      builder.engine(), builder.Bind(Arg::kDst, DNNL_ARG_DST),
      static_cast<int>(op.axis), sources, builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const int axis = static_cast<int>(in.op().axis);
  Index index = at;
  for (int i = 0;; ++i) {
    const Values::Tensor& src = *in.Find(Arg::kSrc, i);
    if (index[axis] < src.dims()[axis]) return src[index];
    index[axis] -= src.dims()[axis];
  }
}

void Refit(Signature& op) {
  const int axis = static_cast<int>(op.axis);
  int64_t& length = op.Find(Arg::kDst)->dims[axis] = 0;
  for (const TensorDesc* src : All(op, Arg::kSrc)) length += src->dims[axis];
}

}  // namespace
}  // namespace concat_ops

constinit const Family kConcat = {.required = {Arg::kSrc, Arg::kDst},
                                  .repeated = {Arg::kSrc},
                                  .fields = {Field::kAxis},
                                  .check = concat_ops::Check,
                                  .describe = concat_ops::Describe,
                                  .formula = concat_ops::Formula,
                                  .refit = concat_ops::Refit};

}  // namespace primcache::ops
