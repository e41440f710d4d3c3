// Letting go of the GIL and taking it, in a way that survives Python's exit.
// From then on, Python ends any other thread that asks for the GIL by unwinding
// its stack, which aborts the process if that passes through a destructor. Such
// a thread sleeps here instead, until the process ends.

#ifndef PRIMCACHE_PYTHON_GIL_H_
#define PRIMCACHE_PYTHON_GIL_H_

#include "absl/functional/function_ref.h"
#include "nanobind/nanobind.h"

namespace primcache::python {

// Other threads run while it lives. Python's exit waits a few seconds for it,
// because oneDNN's statics go next.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* const state_;
};

// For any thread. Does nothing once Python is exiting. `task` must not throw.
void WithGil(absl::FunctionRef<void()> task);

}  // namespace primcache::python

#endif  // PRIMCACHE_PYTHON_GIL_H_
