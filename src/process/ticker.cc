#include "process/ticker.h"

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
    const std::lock_guard lock(*mutex);
    return (*by_generation)[Generation()];
  }

  // Held while one finishes, so that exit() waits for that.
  std::mutex mutex;
  std::set<Ticker*> tickers;
};

}  // namespace

Ticker::Ticker(std::chrono::milliseconds interval,
               std::function<void(bool)> task) {
  [[maybe_unused]] static const int registered = std::atexit(FinishAll);
  Running& running = Running::Get();
  const std::lock_guard hold(running.mutex);
  running.tickers.insert(this);
  absl::Cleanup undo = [&] { running.tickers.erase(this); };
  thread_ = std::thread([this, interval, run = std::move(task)] {
    ticking = true;
    for (bool last = false; !last;) {
      run(false);
      std::unique_lock lock(mutex_);
      last = changed_.wait_for(lock, interval, [&] { return finishing_; });
    }
    run(true);
  });
  std::move(undo).Cancel();
}

Ticker::~Ticker() {
  Running& running = Running::Get();
  const std::lock_guard hold(running.mutex);
  if (running.tickers.erase(this) > 0) Finish();
}

void Ticker::FinishAll() {
  // The task itself has called exit().
  if (ticking) return;
  Running& running = Running::Get();
  const std::lock_guard hold(running.mutex);
  for (Ticker* ticker : std::exchange(running.tickers, {})) ticker->Finish();
}

void Ticker::Finish() {
  {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

}  // namespace primcache::process
