#include "cli/report/chart.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cli/terminal.h"

namespace primcache::cli {
namespace {

// The plot's edges, in a picture of 520 by 300.
constexpr double kLeft = 56;
constexpr double kRight = 496;
constexpr double kTop = 34;
constexpr double kBottom = 256;

// 1, 2 or 5 times a power of ten, so that about five steps reach `most`.
double StepFor(double most) {
  const double power =
      std::pow(10, std::floor(std::log10(std::max(most / 5, 1.0))));
  for (double factor : {1, 2, 5}) {
    if (5 * factor * power >= most) return factor * power;
  }
  return 10 * power;
}

}  // namespace

std::string Html(std::string_view text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Chart::Svg() const {
  double most = 1;
  for (const Line& line : lines) {
    for (double value : line.values) most = std::max(most, value);
  }
  const double step = StepFor(most);
  const auto steps = static_cast<int>(std::ceil(most / step));
  const auto x = [&](size_t i) {
    return kLeft +
           (kRight - kLeft) * static_cast<double>(i) /
               static_cast<double>(std::max<size_t>(points.size(), 2) - 1);
  };
  const auto y = [&](double value) {
    return kBottom - (kBottom - kTop) * value / (steps * step);
  };

  std::string svg = absl::StrFormat(
      R"(<figure><h2>%s</h2><svg viewBox="0 0 520 300" role="img" aria-label="%s">)",
      Html(title), Html(title));
  const auto text = [&](double at_x, double at_y, const char* anchor,
                        std::string_view content) {
    absl::StrAppendFormat(
        &svg, R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", at_x,
        at_y, anchor, Html(content));
  };
  for (int i = 0; i <= steps; ++i) {
    absl::StrAppendFormat(&svg, R"(<path class="grid" d="M%.0f %.1fH%.0f"/>)",
                          kLeft, y(i * step), kRight);
    text(kLeft - 8, y(i * step) + 4, "end",
         FormatCount(static_cast<uint64_t>(i * step)));
  }
  for (size_t i = 0; i < points.size(); ++i) {
    if (!points[i].empty()) text(x(i), kBottom + 18, "middle", points[i]);
  }
  text((kLeft + kRight) / 2, kBottom + 38, "middle", x_axis);
  for (size_t n = 0; n < lines.size(); ++n) {
    const double key = kLeft + 170 * static_cast<double>(n);
    absl::StrAppendFormat(&svg, R"(<path class="line%d" d="M%.0f 12h22)", n,
                          key);
    for (size_t i = 0; i < points.size(); ++i)
      absl::StrAppendFormat(&svg, "%c%.1f %.1f", i == 0 ? 'M' : 'L', x(i),
                            y(lines[n].values[i]));
    // So that a line of one point shows.
    svg += R"(h0"/>)";
    text(key + 28, 16, "start", lines[n].name);
  }
  return svg + "</svg></figure>\n";
}

}  // namespace primcache::cli
