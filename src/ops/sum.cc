#include <vector>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace sum_ops {
namespace {

absl::Status Check(Signature& op) {
  const std::vector<TensorDesc*> sources = All(op, Arg::kSrc);
  if (op.scales.empty()) op.scales.assign(sources.size(), 1);
  if (op.scales.size() != sources.size()) {
    return Invalid("it has ", sources.size(), " sources but ", op.scales.size(),
                   " scales");
  }
  for (size_t i = 1; i < sources.size(); ++i) {
    if (sources[i]->dims == sources[0]->dims) continue;
    return Invalid("src ", i, " is ", DimsText(sources[i]->dims),
                   " but src 0 is ", DimsText(sources[0]->dims));
  }
  return ExpectDims(op, Arg::kDst, sources[0]->dims);
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  const std::vector<dnnl::memory::desc> sources = builder.BindSources();
  return dnnl::sum::primitive_desc(builder.engine(),
                                   builder.Bind(Arg::kDst, DNNL_ARG_DST),
                                   op.scales, sources, builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  double sum = 0;
  for (int i = 0; i < std::ssize(in.op().scales); ++i)
    sum += in.Term(in.op().scales[i] * (*in.Find(Arg::kSrc, i))[at]);
  return sum;
}

}  // namespace
}  // namespace sum_ops

constinit const Family kSum = {.required = {Arg::kSrc, Arg::kDst},
                               .repeated = {Arg::kSrc},
                               .fields = {Field::kScales},
                               .in_place = true,
                               .check = sum_ops::Check,
                               .describe = sum_ops::Describe,
                               .formula = sum_ops::Formula};

}  // namespace primcache::ops
