#include "python/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace primcache::python {
namespace {

// The threads that are in the library, and not waiting for the GIL.
constinit std::atomic<int> working{0};
constinit thread_local bool this_thread_works = false;

void SetWorking(bool works) {
  this_thread_works = works;
  working += works ? 1 : -1;
}

void AwaitWork() {
  for (int ms = 0; working > 0 && ms < 3000; ++ms)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

PyThreadState* LetGo() {
  [[maybe_unused]] static const int registered =
      Py_AtExit(AwaitWork) +
      pthread_atfork(nullptr, nullptr, [] { working = 0; });
  SetWorking(true);
  return PyEval_SaveThread();
}

[[noreturn]] void SleepForEver() {
  while (true) pause();
}

}  // namespace

WithoutGil::WithoutGil() : state_(LetGo()) {}

WithoutGil::~WithoutGil() {
  SetWorking(false);
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    SleepForEver();
  }
}

void WithGil(absl::FunctionRef<void()> task) try {
  if (Py_IsInitialized() == 0) return;
  const bool worked = this_thread_works;
  if (worked) SetWorking(false);
  const PyGILState_STATE state = PyGILState_Ensure();
  task();
  PyGILState_Release(state);
  if (worked) SetWorking(true);
} catch (...) {
  SleepForEver();
}

}  // namespace primcache::python
