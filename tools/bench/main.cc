// primcache-bench [--json] [--filter RATIO]

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "bench/child.h"
#include "bench/harness.h"
#include "cli/terminal.h"

namespace primcache::bench {
namespace {

int Usage(std::ostream& out, int status) {
  out << "usage: primcache-bench [--json] [--filter RATIO]...\n\nRatios:\n";
  for (const Suite& suite : Suites()) {
    for (const std::string& ratio : suite.ratios) out << "  " << ratio << '\n';
  }
  return status;
}

bool Measures(const Suite& suite, std::string_view filter) {
  return std::ranges::any_of(suite.ratios, [&](const std::string& ratio) {
    return absl::StrContains(ratio, filter);
  });
}

void Print(const Figures& figures, bool json) {
  cli::Table table("lr");
  std::vector<std::string> members;
  for (const auto& [name, value] : figures) {
    table.Add({name, absl::StrFormat("%.3f", value)});
    members.push_back(absl::StrFormat("  \"%s\": %.6g", name, value));
  }
  std::cout << (json ? "{\n" + absl::StrJoin(members, ",\n") + "\n}\n"
                     : table.Text());
}

int Main(const std::vector<std::string_view>& arguments) {
  bool json = false;
  std::vector<std::string_view> filters;
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::string_view argument = arguments[i];
    if (argument == "--json") {
      json = true;
    } else if (argument == "--help" || argument == "-h") {
      return Usage(std::cout, 0);
    } else if (argument == "--filter" && i + 1 < arguments.size()) {
      filters.push_back(arguments[++i]);
    } else if (absl::ConsumePrefix(&argument, "--filter=")) {
      filters.push_back(argument);
    } else {
      std::cerr << "primcache-bench: cannot use " << argument << '\n';
      return Usage(std::cerr, 2);
    }
  }
  if (filters.empty()) filters = {""};
  for (std::string_view filter : filters) {
    if (std::ranges::none_of(Suites(),
                             [&](auto& s) { return Measures(s, filter); })) {
      std::cerr << "primcache-bench: there is no ratio " << filter << '\n';
      return Usage(std::cerr, 2);
    }
  }
  Figures figures;
  for (const Suite& suite : Suites()) {
    if (std::ranges::none_of(filters,
                             [&](auto f) { return Measures(suite, f); })) {
      continue;
    }
    std::cerr << "measuring " << absl::StrJoin(suite.ratios, ", ") << '\n';
    figures.merge(FiguresInChild(suite.measure));
  }
  Print(figures, json);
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
  return primcache::bench::Main({argv + 1, argv + argc});
}
