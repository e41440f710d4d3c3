// A strategy is one named way to turn a signature into a plan. Each has a file
// with a namespace of that name, and a line in chooser.cc.

#ifndef PRIMCACHE_STRATEGIES_STRATEGY_H_
#define PRIMCACHE_STRATEGIES_STRATEGY_H_

#include <bitset>
#include <functional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan/plan.h"
#include "signature/errors.h"
#include "verify/verifier.h"

namespace primcache::strategies {

using plan::Place;
using plan::Places;
using plan::Plan;

enum class Purpose {
  kToRun,
  // Nothing is compiled or put on trial, and the plan cannot run.
  kToDescribe,
  // A shared plan also names the pieces that other sizes would need.
  kToWarm,
};

// An op that needs a plan. It is canonical, and has something to write.
struct Request {
  const TensorDesc& operator[](Arg arg) const { return *op.Find(arg); }

  const Signature& op;
  const plan::Target& target;
  verify::Verifier& verifier;
  // Whether the plan must compile nothing that is only for this shape.
  bool shared = false;
  Purpose purpose = Purpose::kToRun;
  // Whether it is a part of another op's plan.
  bool is_part = false;
  // By their lines in the table: the strategy that is asked, and with it those
  // that are making the plans around this one. No part is offered to those.
  size_t line = 0;
  std::bitset<32> above = {};
};

struct Offer {
  // The time that the plan is expected to take, over that of a generated kernel
  // made for the shape. It depends on the signature and the target alone.
  double cost = 1;
  // Fills in a plan that has its target and signature. It gets the request
  // again. May throw.
  std::function<absl::Status(const Request& request, Plan& plan)> build;
};

struct Strategy {
  enum Use {
    kExact = 1,
    kShared = 2,
    kEither = 3,
    // It guards against a wrong result, or is what the op asks for, so it is
    // taken wherever it applies. It costs what its parts do.
    kGuard = 7,
  };

  std::string_view name;
  Use use;
  // No offer of its costs less, so it is not asked once another's does.
  double least_cost;
  // Fails if the strategy does not apply. May throw.
  absl::StatusOr<Offer> (*offer)(const Request&);
};

// The refusal of an op that is of another sort altogether. Any other refusal's
// message may be shown to the user.
inline absl::Status NotMine() { return absl::NotFoundError(""); }

// For the strategies that are made of other ops. `places` are in the order of
// the part's operands, which need not be canonical.
absl::StatusOr<double> CostOfPart(const Request& whole, Signature part);
absl::Status AddPart(const Request& whole, Signature part,
                     std::span<const Place> places, Plan& plan);
// For parts that the asking strategy knows to be safe.
Request WithoutGuards(Request request);
// A step that runs `piece`, whose operands are in their canonical order.
plan::Step PieceStep(const Signature& piece, int threads, Places places,
                     Plan& plan);

// For a strategy that calls oneDNN's GEMM itself. It builds the plan, and puts
// one for an op of the same form on trial.
absl::Status BuildOnGemm(const Request& request, Plan& plan,
                         void (*build)(const Signature&, Plan&));

// The place of the `nth` operand that plays `arg`, and those of all of them.
Place PlaceOf(const Signature& op, Arg arg, int nth = 0);
Places OwnPlaces(const Signature& op);

// What a generated kernel is expected to take, and one more pass over dst. They
// are rough, and serve only to weigh one way against another.
double ExpectedNanoseconds(const Signature& op);
double PassCost(const Signature& op);

}  // namespace primcache::strategies

#endif  // PRIMCACHE_STRATEGIES_STRATEGY_H_
