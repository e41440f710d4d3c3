#include "cli/demo/demo.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/demo/network.h"
#include "cli/json.h"
#include "cli/resident.h"
#include "cli/terminal.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

constexpr size_t kImages = 40;

struct Pass {
  double seconds = 0;
  // After the first image, which packs the weights.
  double growth = 0;
};

absl::StatusOr<Pass> RunAll(Network& network, Runner& runner) {
  Pass pass;
  double before = 0;
  for (const ImageSize& size : RandomSizes(kImages)) {
    double seconds = 0;
    ASSIGN_OR_RETURN(seconds, network.Run(runner, size));
    if (pass.seconds == 0) {
      ReturnFreeMemory();
      before = ResidentBytes();
    }
    pass.seconds += seconds;
    pass.growth = std::max(ResidentBytes() - before, 0.0);
  }
  return pass;
}

}  // namespace

absl::Status Demo(bool json) {
  Table table("llrr");
  table.Add({"network", "on", "time", "memory growth"});
  Json figures = {{"images", kImages}};
  for (const auto& [name, make] : {std::pair("ResNet-18", &Network::Dense),
                                   std::pair("MobileNetV2", &Network::Light)}) {
    Network networks[] = {make(), make()};
    Pass plain;
    Pass ours;
    // First, since a context sets the capacity of oneDNN's cache while it
    // lives.
    ASSIGN_OR_RETURN(plain, RunAll(networks[0], *OnOneDnn(/*holds=*/false)));
    Context context;
    ASSIGN_OR_RETURN(ours, RunAll(networks[1], *OnPrimcache(context)));
    const double difference = networks[1].DifferenceFrom(networks[0]);
    if (!(difference < 1e-4))
      return absl::DataLossError(
          absl::StrCat(name, "'s results differ by ", difference));
    table.Add({name, "plain oneDNN", FormatSeconds(plain.seconds),
               FormatBytes(plain.growth)});
    table.Add({"", "primcache", FormatSeconds(ours.seconds),
               FormatBytes(ours.growth)});
    figures[name] = {{"seconds", ours.seconds},
                     {"resident_growth_bytes", ours.growth},
                     {"compiles", context.GetStats().total.compiles},
                     {"difference", difference},
                     {"baseline",
                      {{"seconds", plain.seconds},
                       {"resident_growth_bytes", plain.growth}}}};
  }
  if (json) {
    std::cout << ToText(figures);
  } else {
    std::cout << kImages
              << " images, each of a new size from 96x96 to 320x320:\n\n"
              << table.Text()
              << "\nBoth give the same results, to rounding. See --help for "
                 "the commands.\n";
  }
  return absl::OkStatus();
}

}  // namespace primcache::cli
