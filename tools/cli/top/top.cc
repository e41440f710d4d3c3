#include "cli/top/top.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "cli/terminal.h"
#include "cli/top/follower.h"
#include "ftxui/component/component.hpp"
#include "ftxui/component/loop.hpp"
#include "ftxui/component/screen_interactive.hpp"
#include "ftxui/dom/elements.hpp"

namespace primcache::cli {
namespace {

using ftxui::Element;
using ftxui::Elements;

Element Line(std::string_view line) { return ftxui::text(Printable(line)); }

Element Lines(const Table& table) {
  Elements lines;
  for (std::string_view line :
       absl::StrSplit(table.Text(), '\n', absl::SkipEmpty()))
    lines.push_back(lines.empty() ? Line(line) | ftxui::bold : Line(line));
  return ftxui::vbox(std::move(lines));
}

std::string HitShare(double calls, double misses) {
  return calls > 0 ? FormatShare(1 - misses / calls) : "-";
}
std::string HitShare(const Totals& totals) {
  return HitShare(static_cast<double>(totals.executions),
                  static_cast<double>(totals.misses));
}

Element Rates(const Follower& follower, const SnapshotFile& snapshot) {
  const Totals& total = snapshot.activity.total;
  Table table("lrrrrr");
  table.Add({"", "calls", "hit rate", "misses", "evictions", "compiling"});
  if (!follower.rates().empty() && !snapshot.last) {
    const Follower::Rates& now = follower.rates().back();
    const auto whole = [](double rate) {
      return absl::StrFormat("%.0f", rate);
    };
    table.Add({"a second", whole(now.calls), HitShare(now.calls, now.misses),
               whole(now.misses), whole(now.evictions),
               FormatSeconds(now.compile_seconds)});
  }
  table.Add({"in all", FormatCount(total.executions), HitShare(total),
             FormatCount(total.misses), FormatCount(snapshot.evictions),
             FormatSeconds(total.compile_seconds)});
  return Lines(table);
}

Element Gauge(std::string_view name, uint64_t used,
              std::optional<uint64_t> limit, std::string (*format)(uint64_t)) {
  const float share =
      limit > 0U ? static_cast<float>(used) / static_cast<float>(*limit) : 0;
  return ftxui::hbox(
      {Line(absl::StrFormat("  %-11s%10s of %-10s ", name, format(used),
                            limit ? format(*limit) : "no limit")),
       ftxui::gauge(std::min(share, 1.0F)) | ftxui::color(ftxui::Color::Blue) |
           ftxui::size(ftxui::WIDTH, ftxui::EQUAL, 30)});
}

Element Sessions(std::vector<SnapshotFile::Session> sessions) {
  constexpr size_t kMost = 5;
  std::ranges::stable_sort(sessions, std::greater(),
                           &SnapshotFile::Session::bytes);
  Table table("lrrrr");
  table.Add({sessions.size() > kMost
                 ? absl::StrCat("largest of ", sessions.size(), " sessions")
                 : "session",
             "calls", "hit rate", "entries", "memory"});
  sessions.resize(std::min(sessions.size(), kMost));
  for (const auto& [id, totals, entries, bytes] : sessions)
    table.Add({SessionName(id), FormatCount(totals.executions),
               HitShare(totals), FormatCount(entries), FormatBytes(bytes)});
  return Lines(table);
}

Element Misses(const SnapshotFile& snapshot) {
  Table table("rlll");
  table.Add({"ago", "recent miss", "why", "op"});
  for (const SnapshotFile::Miss& miss : snapshot.recent_misses) {
    const auto [kind, rest] = std::pair<std::string, std::string>(
        absl::StrSplit(miss.signature, absl::MaxSplits(' ', 1)));
    table.Add({absl::StrFormat("%.1f s", miss.seconds_ago), Clipped(kind, 20),
               Clipped(miss.why, 60), rest});
  }
  return Lines(table);
}

Element View(const Follower& follower, bool live) {
  const std::chrono::duration<double> now =
      std::chrono::system_clock::now().time_since_epoch();
  const std::optional<SnapshotFile>& snapshot = follower.snapshot();
  Elements parts = {
      Line(absl::StrCat(
          "primcache top", live ? " (q quits)" : "",
          snapshot ? absl::StrCat(": process ", snapshot->process, ", ") : ": ",
          follower.State(now.count()))) |
      ftxui::inverted};
  if (!snapshot) return ftxui::vbox(std::move(parts));
  parts.insert(parts.end(),
               {Rates(follower, *snapshot), Line(""),
                Gauge("memory", snapshot->activity.bytes,
                      snapshot->budget_bytes, FormatBytes<uint64_t>),
                Gauge("primitives", snapshot->primitives, snapshot->capacity,
                      FormatCount),
                Line(absl::StrFormat("  %-11s%10s packed", "weights",
                                     FormatBytes(snapshot->weight_bytes)))});
  for (const std::string& remark : snapshot->activity.remarks)
    parts.push_back(Line("  ! " + remark) | ftxui::color(ftxui::Color::Yellow));
  parts.insert(parts.end(), {Line(""), Sessions(snapshot->sessions), Line(""),
                             Misses(*snapshot)});
  return ftxui::vbox(std::move(parts));
}

void PrintOnce(const Follower& follower) {
  Element view = View(follower, /*live=*/false);
  ftxui::Screen screen = ftxui::Screen::Create(
      ftxui::Dimension::Fixed(160),
      ftxui::Dimension::Fit(view, /*extend_beyond_screen=*/true));
  ftxui::Render(screen, view);
  // Cell by cell, which leaves the colours out.
  for (int y = 0; y < screen.dimy(); ++y) {
    std::string line;
    for (int x = 0; x < screen.dimx(); ++x)
      line += screen.at(x, y).empty() ? " " : screen.at(x, y);
    std::cout << absl::StripTrailingAsciiWhitespace(line) << '\n';
  }
}

}  // namespace

absl::Status Top(const std::string& path, bool once) {
  Follower follower(path);
  const absl::Status first = follower.Poll();
  const bool live = !once && path != "-" && isatty(STDIN_FILENO) != 0 &&
                    isatty(STDOUT_FILENO) != 0;
  // A file that is not there yet may be about to come.
  if (!first.ok() && !(live && absl::IsNotFound(first))) {
    return {first.code(), absl::StrCat(first.message(),
                                       ". top reads the file that a program "
                                       "writes under PRIMCACHE_STATS_FILE")};
  }
  if (!live) return PrintOnce(follower), absl::OkStatus();

  ftxui::ScreenInteractive screen = ftxui::ScreenInteractive::Fullscreen();
  screen.TrackMouse(false);
  const ftxui::Component root = ftxui::CatchEvent(
      ftxui::Renderer([&] { return View(follower, /*live=*/true); }),
      [&](const ftxui::Event& event) {
        const bool quits = event == ftxui::Event::Character('q') ||
                           event == ftxui::Event::Escape;
        if (quits) screen.Exit();
        return quits;
      });
  ftxui::Loop loop(&screen, root);
  for (uint64_t tick = 1; !loop.HasQuitted(); ++tick) {
    loop.RunOnce();
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    if (tick % 10 != 0) continue;
    follower.Poll().IgnoreError();
    screen.PostEvent(ftxui::Event::Custom);
  }
  return absl::OkStatus();
}

}  // namespace primcache::cli
