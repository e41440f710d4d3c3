#include "support/trace_file.h"

#include "nlohmann/json.hpp"
#include "primcache/profiler.h"
#include "support/shell.h"
#include "support/status.h"

namespace primcache::test {

TraceFile::TraceFile(const std::string& text) {
  const nlohmann::json json = nlohmann::json::parse(text);
  base_seconds = json.at("baseTimeNanoseconds").get<double>() / 1e9;
  dropped = json.at("primcache").at("dropped_events");
  json.at("primcache").at("warnings").get_to(warnings);
  for (const nlohmann::json& item : json.at("traceEvents")) {
    Event& event = events.emplace_back(Event{item.at("ph"),
                                             item.at("cat"),
                                             item.at("name"),
                                             item.at("tid"),
                                             item.at("ts"),
                                             0,
                                             {}});
    if (event.phase == "X") event.duration = item.at("dur");
    for (const auto& [name, value] : item.at("args").items()) {
      event.arguments[name] =
          value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
}

TraceFile TraceFile::FromProfiler() {
  const Folder folder;
  EXPECT_OK(Profiler::Instance().Stop().value().Save(folder.Path("trace")));
  return TraceFile(folder.Read("trace"));
}

std::vector<TraceFile::Event> TraceFile::In(std::string_view category) const {
  std::vector<Event> found = events;
  std::erase_if(found,
                [&](const Event& event) { return event.category != category; });
  return found;
}

std::vector<std::string> TraceFile::Signatures(
    std::string_view category) const {
  std::vector<std::string> signatures;
  for (const Event& event : In(category))
    signatures.push_back(event.arguments.at("signature"));
  return signatures;
}

}  // namespace primcache::test
