// A program that touches each header, and spells things as callers do.

#include <iostream>
#include <optional>
#include <vector>

#include "primcache/blobs.h"
#include "primcache/child_profiler.h"
#include "primcache/execute.h"
#include "primcache/paddle.h"
#include "primcache/prefetch.h"
#include "primcache/primcache.h"
#include "primcache/sizing.h"
#include "primcache/warm_up.h"

namespace {

using namespace primcache;  // NOLINT(google-build-using-namespace)
using Floats = std::vector<float>;

int failures = 0;

#define CHECK(...)                      \
  if (!(__VA_ARGS__) && ++failures > 0) \
  std::cerr << __LINE__ << ": " #__VA_ARGS__ "\n"

void UseOps(Context& context) {
  const SessionScope session(7);
  const Floats x = {1, 2};
  const Floats w = {1, -1, 10, -10};
  Floats y(2);
  const Weights weights({w, {2, 2}, Layout::Transposed()});
  CHECK(Matmul(context, {x, {1, 2}}, weights, {y, {1, 2}},
               {.bias = {x, {2}}, .post_ops = {{Algorithm::kLinear, 2, 0}}})
            .ok());
  CHECK(y == Floats{0, -16});
  const Signature op =
      ParseSignature("eltwise src=f32:2 dst=f32:2 algorithm=eltwise_abs")
          .value_or(Signature());
  const Buffer buffers[] = {{y.data(), 8}, {y.data(), 8}};
  CHECK(Describe(context, op).ok() && Execute(context, op, buffers).ok() &&
        y[1] == 16);
  CHECK(Name(op.kind) == "eltwise" &&
        FromName<OpKind>("matmul") == OpKind::kMatmul);
  CHECK(context.GetStats().by_session.at(7).counters.misses == 2);

  const Manifest manifest = Manifest::Of(context);
  context.DropSession(7);
  CHECK(WarmUp(context, manifest, {.weights = {weights}}).Wait()->compiled ==
        2);
  CHECK(RoundUpToBucket(9, 8) == 16);
}

void UseADevice(Context& context) {
  const Floats values = {1, 2};
  Floats copy(2);
  PrefetchLoader loader(context,
                        [&] { return std::vector<ConstTensor>{{values, {2}}}; },
                        {.depth = 1});
  const DeviceStream stream = context.device().NewStream().value();
  const StreamScope scope(stream);
  const std::optional<PrefetchLoader::Batch> batch = loader.Next().value();
  CHECK(batch && stream.CopyToHost(batch->front(), {copy, {2}}).ok() &&
        stream.Wait().ok() && copy == values);
}

void UsePaddlesNames(Context& context) {
  const paddle::OneDNNContext dev_ctx(context);
  const std::string key = CreateKey(dev_ctx, "answer", 1);
  dev_ctx.SetBlob(key, std::make_shared<int>(42));
  CHECK(*dev_ctx.GetBlob<int>(key) == 42 && blobs::Count(context).blobs == 1);
  bool thrown = false;
  try {
    dev_ctx.GetBlob<float>(key);
  } catch (const paddle::Error& error) {
    thrown = absl::IsInvalidArgument(error.status());
  }
  CHECK(thrown);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): that fails the test, as it should.
int main() {
  Context context({.capacity = 64,
                   .budget_bytes = ParseByteSize("64MiB").value(),
                   .take_over_onednn_cache = true,
                   .device = Device::Select("cpu").value(),
                   .shapes = Shapes::kExact});
  RegisterChildProfiler("none", nullptr);
  CHECK(Profiler::Instance().Start({.collecting = false}).ok() &&
        Profiler::Instance().toggleCollectionDynamic(true).ok());
  UseOps(context);
  CHECK(Profiler::Instance().Stop()->ByOp().size() == 2);
  UseADevice(context);
  UsePaddlesNames(context);
  CHECK(!context.Snapshot().empty() && !context.Metrics().empty());
  CacheModel model(1);
  CHECK(!model.Use(1, EstimateBytes(OpKind::kMatmul, "brg_matmul:avx2", 0)) &&
        model.Use(1, 0));
  return failures;
}
