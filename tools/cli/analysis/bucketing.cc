#include "cli/analysis/bucketing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "cli/analysis/curve.h"

namespace primcache::cli {
namespace {

// Which op runs for which input. An input is a place among its family's
// members.
struct Requests {
  Requests(const Activity& activity, const Family& input)
      : ops_of(input.members.size()), inputs_using(activity.ops.size()) {
    absl::flat_hash_map<uint32_t, uint32_t> starts;
    for (uint32_t i = 0; i < input.members.size(); ++i)
      starts[input.members[i]] = i;
    uint32_t current = 0;
    for (const LookUp& look_up : activity.look_ups) {
      if (const auto start = starts.find(look_up.op); start != starts.end())
        current = start->second;
      input_of.push_back(current);
      if (ops_of[current].try_emplace(look_up.op, 0).second)
        ++inputs_using[look_up.op];
    }
    // An op's place counts only those of its kind that depend on the input, so
    // that it is the same for every input.
    std::vector<std::map<std::string_view, uint32_t>> next(
        input.members.size());
    for (size_t i = 0; i < input_of.size(); ++i) {
      const uint32_t op = activity.look_ups[i].op;
      uint32_t& place = ops_of[input_of[i]][op];
      if (place == 0 && !Fixed(activity, op))
        place = ++next[input_of[i]][activity.ops[op].kind];
    }
  }

  bool Fixed(const Activity& activity, uint32_t op) const {
    return activity.ops[op].packs_weights ||
           2 * inputs_using[op] > ops_of.size();
  }

  // For each look-up.
  std::vector<uint32_t> input_of;
  // For each input, its ops and their places from 1.
  std::vector<absl::flat_hash_map<uint32_t, uint32_t>> ops_of;
  std::vector<size_t> inputs_using;
};

struct Padded {
  uint32_t bucket = 0;
  double growth = 1;
};

// For each input; empty if no size is worth rounding to this multiple.
std::vector<Padded> Pad(const Family& input, double multiple) {
  const auto rounds = [&](const VaryingSize& size) {
    return static_cast<double>(size.most) >= 2 * multiple;
  };
  if (std::ranges::none_of(input.sizes, rounds)) return {};
  std::vector<Padded> padded(input.members.size());
  std::map<std::vector<double>, uint32_t> buckets;
  for (size_t i = 0; i < padded.size(); ++i) {
    std::vector<double> sizes;
    for (const VaryingSize& size : input.sizes) {
      const double value = std::max(static_cast<double>(size.values[i]), 1.0);
      sizes.push_back(rounds(size) ? std::ceil(value / multiple) * multiple
                                   : value);
      padded[i].growth *= sizes.back() / value;
    }
    padded[i].bucket = buckets.try_emplace(sizes, buckets.size()).first->second;
  }
  return padded;
}

}  // namespace

const Family* InputFamily(const std::vector<Family>& families) {
  size_t largest = 0;
  for (const Family& family : families)
    largest = std::max(largest, family.members.size());
  const auto found = std::ranges::find_if(families, [&](const Family& family) {
    return !family.sizes.empty() &&
           family.members.size() >= std::max<size_t>(4, largest / 4);
  });
  return found != families.end() ? &*found : nullptr;
}

std::vector<Bucketing> EstimateBucketing(const Activity& activity,
                                         const Family& input,
                                         std::span<const size_t> multiples,
                                         size_t capacity) {
  const Requests requests(activity, input);
  const double compile_seconds =
      ModelAt(activity, capacity).onednn.compile_seconds;
  std::vector<Bucketing> estimates;
  for (size_t multiple : multiples) {
    const std::vector<Padded> padded =
        Pad(input, static_cast<double>(multiple));
    if (padded.empty()) continue;
    Bucketing estimate = {.multiple = static_cast<int64_t>(multiple)};
    // Each place in each bucket is played by the first op that came there.
    absl::flat_hash_map<std::tuple<uint32_t, std::string_view, uint32_t>,
                        uint32_t>
        players;
    std::vector<bool> played(activity.ops.size());
    Activity bucketed;
    bucketed.ops = activity.ops;
    for (size_t i = 0; i < activity.look_ups.size(); ++i) {
      uint32_t op = activity.look_ups[i].op;
      if (const uint32_t place = requests.ops_of[requests.input_of[i]].at(op);
          place > 0) {
        const auto& [bucket, growth] = padded[requests.input_of[i]];
        const Totals& totals = activity.ops[op].totals;
        const uint64_t look_ups = activity.knows_hits
                                      ? totals.hits + totals.misses
                                      : totals.executions;
        estimate.padding_seconds += (growth - 1) * totals.execute_seconds /
                                    static_cast<double>(look_ups);
        op = players.try_emplace({bucket, activity.ops[op].kind, place}, op)
                 .first->second;
      }
      bucketed.look_ups.push_back({op, false});
      if (played[op]) continue;
      played[op] = true;
      ++estimate.signatures;
      estimate.bytes += activity.ops[op].bytes;
    }
    const Modelled modelled = ModelAt(bucketed, capacity).onednn;
    estimate.onednn_misses = modelled.misses;
    estimate.compile_seconds_saved = compile_seconds - modelled.compile_seconds;
    estimates.push_back(estimate);
  }
  return estimates;
}

}  // namespace primcache::cli
