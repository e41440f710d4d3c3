// A convolution with a filter of its own for each channel, on our own loop.

#include <algorithm>
#include <array>

#include "kernels/width.h"
#include "kernels/windows.h"
#include "signature/errors.h"
#include "strategies/filters.h"
#include "strategies/image_tiles.h"
#include "strategies/strategy.h"

namespace primcache::strategies::depthwise {
namespace {

absl::Status Build(const Request& request, Plan& plan) {
  const Signature& op = request.op;
  const Filter filter(op);
  const Window window(op, filter.taps);
  const bool has_bias = HasPlainBias(op);
  Chain chain = ChainAfterSums(op, has_bias);
  const auto compute =
      [=, image = SizeOf(request[Arg::kSrc]), bounds = chain.TakeBounds()](
          const Patch& patch, const Box& result, int64_t channel,
          kernels::WindowRow row, std::byte* const* extra) {
        const RowsUnder under(window, image, patch, result);
        row.rows = under.rows;
        absl::InlinedVector<const float*, 16> taps;
        for (int64_t line : under.taps)
          taps.push_back(reinterpret_cast<float*>(extra[0]) +
                         line * window.taps[2] * filter.groups + channel);
        const float* bias =
            has_bias ? reinterpret_cast<float*>(extra[1]) + channel : nullptr;
        // A vector would reach past the caller's last channel.
        std::array<float, 16> few = {};
        if (has_bias && channel + row.channels > filter.groups) {
          std::copy_n(bias, filter.groups - channel, few.begin());
          bias = few.data();
        }
        Depthwise(row,
                  {window.At(2, result[2], 0) - patch.first[2], window.taps[2],
                   window.strides[2], window.dilations[2]},
                  {taps.data(), filter.groups, bias, bounds});
      };
  const Places extra = {
      Filters(op, plan).Add({filter.taps}, Filters::kTapsFirst, DataType::kF32),
      PlaceOf(op, has_bias ? Arg::kBias : Arg::kSrc)};
  AddImageLoop(op, {HaloOf(window), compute, extra, window.count()}, chain,
               plan);
  AddName(plan, "loops:depthwise");
  return absl::OkStatus();
}

absl::StatusOr<Offer> OfferDepthwise(const Request& request) {
  const Signature& op = request.op;
  if (op.kind != OpKind::kConvolution || op.Find(Arg::kSrcZeroPoint) != nullptr)
    return NotMine();
  if (const Filter filter(op);
      filter.inputs != 1 || filter.outputs != 1 || filter.groups == 1)
    return NotMine();
  RETURN_IF_ERROR(CheckImages(request));
  return Offer{request.shared ? 0.5 : 1.05, Build};
}

}  // namespace

extern const Strategy kStrategy = {"depthwise", Strategy::kEither, 0,
                                   OfferDepthwise};

}  // namespace primcache::strategies::depthwise
