// primcache-bench [--json] [--filter RATIO]

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "bench/child.h"
#include "bench/harness.h"
#include "cli/json.h"
#include "cli/terminal.h"

namespace primcache::bench {
namespace {

bool Measures(const Suite& suite, std::string_view filter) {
  return std::ranges::any_of(suite.ratios, [&](const std::string& ratio) {
    return absl::StrContains(ratio, filter);
  });
}

int Main(int argc, char** argv) {
  bool json = false;
  std::vector<std::string> filters = {""};
  std::string ratios = "Ratios:";
  for (const Suite& suite : Suites())
    absl::StrAppend(&ratios, "\n  ", absl::StrJoin(suite.ratios, "\n  "));
  CLI::App app("Measures primcache.", "primcache-bench");
  app.footer(ratios);
  app.add_flag("--json", json, "Print one JSON object");
  app.add_option("--filter", filters,
                 "Only the ratios that have this in their names")
      ->check([](const std::string& filter) {
        return std::ranges::any_of(
                   Suites(), [&](auto& each) { return Measures(each, filter); })
                   ? ""
                   : "there is no ratio " + filter;
      });
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  Figures figures;
  for (const Suite& suite : Suites()) {
    if (std::ranges::none_of(filters,
                             [&](auto& each) { return Measures(suite, each); }))
      continue;
    std::cerr << "measuring " << absl::StrJoin(suite.ratios, ", ") << '\n';
    figures.merge(FiguresInChild(suite.measure));
  }
  cli::Table table("lr");
  for (const auto& [name, value] : figures)
    table.Add({name, absl::StrFormat("%.3f", value)});
  std::cout << (json ? cli::ToText(figures) : table.Text());
  return 0;
}

}  // namespace
}  // namespace primcache::bench

int main(int argc, char** argv) {
  // OpenMP reads this as it loads, so setting it takes a restart.
  if (const char* threads = std::getenv("OMP_NUM_THREADS");
      threads == nullptr || std::string_view(threads) != "1") {
    setenv("OMP_NUM_THREADS", "1", 1);
    execv("/proc/self/exe", argv);
    std::cerr << "primcache-bench: run it with OMP_NUM_THREADS=1\n";
    return 1;
  }
  return primcache::bench::Main(argc, argv);
}
