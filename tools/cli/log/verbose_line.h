// One line of ONEDNN_VERBOSE output, split into its fields. Reads the formats
// of MKL-DNN 0.x, DNNL 1.x and oneDNN 2 and 3.

#ifndef PRIMCACHE_CLI_LOG_VERBOSE_LINE_H_
#define PRIMCACHE_CLI_LOG_VERBOSE_LINE_H_

#include <string>
#include <string_view>
#include <utility>

namespace primcache::cli {

// The views last only as long as the text that was parsed.
struct VerboseLine {
  enum class Event {
    kExecute,
    kCreateHit,
    kCreateMiss,
    // A primitive that another one creates inside itself.
    kNestedHit,
    kNestedMiss,
    // A partition of the Graph API. Only the time is read, and it includes that
    // of the primitive lines just before.
    kGraphExecute,
    kGraphHit,
    kGraphCompile,
    // A call of the microkernel API. Only the time is read.
    kMicrokernel,
  };

  bool is_primitive() const { return event < Event::kGraphExecute; }

  Event event = Event::kExecute;
  // Every field between the operation and the time.
  std::string_view signature;
  std::string_view kind;
  std::string_view implementation;
  std::string_view propagation;
  std::string_view tensors;
  std::string_view attributes;
  std::string_view auxiliary;
  std::string_view problem;
  // 0 if the line has no time.
  double milliseconds = 0;
  bool timed = true;
};

enum class LineType {
  kEvent,
  // A line of the header. `signature` is what follows "info,".
  kHeader,
  // A message such as create:dispatch, or a step inside an event.
  kOther,
  kUnknownOperation,
  kWrongFields,
};

inline constexpr std::string_view kMarkers[] = {
    "onednn_verbose,", "mkldnn_verbose,", "dnnl_verbose,",
    "onednn_graph_verbose,"};

// The start and the end of the first marker, or npos twice.
std::pair<size_t, size_t> FindMarker(std::string_view text);

// `text` starts at a marker. `storage` may come to
// hold a corrected copy of it.
LineType ParseVerboseLine(std::string_view text, VerboseLine& line,
                          std::string& storage);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_VERBOSE_LINE_H_
