// Parts a program's output into its own bytes and oneDNN's lines, as they come.

#ifndef PRIMCACHE_CLI_RUN_SPLITTER_H_
#define PRIMCACHE_CLI_RUN_SPLITTER_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace primcache::cli {

class Splitter {
 public:
  using Sink = std::function<void(std::string_view)>;

  // `line` gets each of oneDNN's lines, from its marker to before its "\n".
  Splitter(Sink own, Sink line)
      : own_(std::move(own)), line_(std::move(line)) {}

  // What could be the start of a marker is held back until more comes, or until
  // an empty piece says that the program has paused.
  void Add(std::string_view piece);
  void Finish();

 private:
  Sink own_;
  Sink line_;
  std::string held_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_RUN_SPLITTER_H_
