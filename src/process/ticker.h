// Runs a task at an interval, on a thread of its own, and once more at the end.

#ifndef PRIMCACHE_PROCESS_TICKER_H_
#define PRIMCACHE_PROCESS_TICKER_H_

#include <chrono>
#include <functional>
#include <thread>

namespace primcache::process {

class Ticker {
 public:
  // The argument says whether this run is the last. That one comes when the
  // ticker is destroyed, or at exit() if it never is. The task must not throw.
  Ticker(std::chrono::milliseconds interval, std::function<void(bool)> task);
  ~Ticker();

 private:
  static void FinishAll();

  std::jthread thread_;
};

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_TICKER_H_
