// A program written against what 0.3 added. Later releases must build and pass
// it unchanged.

#include <iostream>
#include <vector>

#include "primcache/execute.h"
#include "primcache/primcache.h"

namespace {

using namespace primcache;  // NOLINT(google-build-using-namespace)
using Floats = std::vector<float>;

int failures = 0;

#define CHECK(...)                      \
  if (!(__VA_ARGS__) && ++failures > 0) \
  std::cerr << __LINE__ << ": " #__VA_ARGS__ "\n"

Stats RunLengths(const Options& options) {
  Context context(options);
  for (int64_t length = 2; length < 22; ++length) {
    Floats x(length, -3);
    CHECK(Eltwise(context, {x, {length}}, {x, {length}}, Algorithm::kAbs).ok());
    CHECK(x == Floats(length, 3));
  }
  return context.GetStats();
}

void UseShapes() {
  CHECK(ParseShapes("adaptive").value_or(Shapes::kExact) == Shapes::kAdaptive);
  CHECK(!ParseShapes("round").ok());
  CHECK(RunLengths({.shapes = Shapes::kExact}).total.compiles == 20);
  for (Shapes shapes : {Shapes::kShared, Shapes::kAdaptive}) {
    const Stats stats = RunLengths({.shapes = shapes});
    const ShapeStats& sharing = stats.shapes;
    CHECK(stats.total.compiles < 5 && sharing.shared_plans == 20);
    CHECK(sharing.promotions == 0 && sharing.unshared.empty());
    CHECK(!stats.reference_calls.contains("no such kernel"));
  }
  Context context({.shapes = Shapes::kShared});
  const Description description =
      Describe(context, ParseSignature(
                            "eltwise src=f32:9 dst=f32:9 algorithm=eltwise_abs")
                            .value_or(Signature()))
          .value_or(Description());
  CHECK(!description.pieces.empty() && description.why_not_shared.empty());
}

void UseTrials() {
  const Stats stats = RunLengths({.verify_kernels = true});
  const VerifyStats& trials = stats.verification;
  CHECK(trials.forms > 0 && trials.time.count() > 0);
  CHECK(trials.wrong >= trials.passed_over.size());
  for (const VerifyStats::PassedOver& kernel : trials.passed_over)
    CHECK(!kernel.implementation.empty() && !kernel.signature.empty());
  CHECK(stats.sizes_learnt < 20);
  CHECK(RunLengths({.verify_kernels = false}).verification.forms == 0);
}

}  // namespace

int main() {
  UseShapes();
  UseTrials();
  return failures;
}
