#include "process/ticker.h"

#include <condition_variable>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "process/fork.h"

namespace primcache::process {
namespace {

constinit thread_local bool ticking = false;

// The running tickers of one process. A forked child starts with none.
struct Running {
  static Running& Get() {
    static auto* const mutex = new Mutex();
    static auto* const by_generation = new std::map<uint32_t, Running>();
    const Lock lock(*mutex);
    return (*by_generation)[Generation()];
  }

  // Held while one finishes, so that exit() waits for that.
  PlainMutex mutex;
  std::set<Ticker*> tickers ABSL_GUARDED_BY(mutex);
};

}  // namespace

Ticker::Ticker(std::chrono::milliseconds interval,
               std::function<void(bool)> task) {
  [[maybe_unused]] static const int registered = std::atexit(FinishAll);
  Running& running = Running::Get();
  const Lock hold(running.mutex);
  running.tickers.insert(this);
  absl::Cleanup undo = [&] {
    running.mutex.AssertHeld();
    running.tickers.erase(this);
  };
  thread_ = std::jthread(
      [interval, run = std::move(task)](const std::stop_token& stop) {
        ticking = true;
        std::mutex unshared;
        std::unique_lock lock(unshared);
        do {
          run(false);
          std::condition_variable_any().wait_for(lock, stop, interval,
                                                 [] { return false; });
        } while (!stop.stop_requested());
        run(true);
      });
  std::move(undo).Cancel();
}

Ticker::~Ticker() {
  Running& running = Running::Get();
  const Lock hold(running.mutex);
  if (running.tickers.erase(this) > 0) thread_ = {};
}

void Ticker::FinishAll() {
  // The task itself has called exit().
  if (ticking) return;
  Running& running = Running::Get();
  const Lock hold(running.mutex);
  for (Ticker* ticker : std::exchange(running.tickers, {}))
    ticker->thread_ = {};
}

}  // namespace primcache::process
