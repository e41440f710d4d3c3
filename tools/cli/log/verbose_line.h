// One line of ONEDNN_VERBOSE output, split into its fields. Reads the formats
// of MKL-DNN 0.x, DNNL 1.x and oneDNN 2 and 3.

#ifndef PRIMCACHE_CLI_LOG_VERBOSE_LINE_H_
#define PRIMCACHE_CLI_LOG_VERBOSE_LINE_H_

#include <string>
#include <string_view>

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
  };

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
  double milliseconds = 0;
};

enum class LineType {
  kEvent,
  // A header, a graph line, or a message such as create:dispatch.
  kOther,
  kUnreadable,
};

// `text` is what follows the "onednn_verbose," marker. `storage` may come to
// hold a corrected copy of it.
LineType ParseVerboseLine(std::string_view text, VerboseLine& line,
                          std::string& storage);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_VERBOSE_LINE_H_
