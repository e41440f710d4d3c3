// Line charts as SVG. The page's style sheet gives them their colours.

#ifndef PRIMCACHE_CLI_REPORT_CHART_H_
#define PRIMCACHE_CLI_REPORT_CHART_H_

#include <string>
#include <string_view>
#include <vector>

namespace primcache::cli {

// As text in HTML or SVG, with all but printable ASCII shown escaped.
std::string Html(std::string_view text);

struct Chart {
  struct Line {
    std::string name;
    // One for each of the chart's points.
    std::vector<double> values;
  };

  std::string Svg() const;

  std::string title;
  std::string x_axis;
  // Evenly spaced. An empty one gets no mark.
  std::vector<std::string> points;
  // Two at most.
  std::vector<Line> lines;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPORT_CHART_H_
