#include <vector>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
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

}  // namespace

constinit const Family kConcat = {.required = {Arg::kSrc, Arg::kDst},
                                  .repeated = {Arg::kSrc},
                                  .fields = {Field::kAxis},
                                  .check = Check,
                                  .describe = Describe};

}  // namespace primcache::ops
