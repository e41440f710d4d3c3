#include "bench/child.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/harness.h"

namespace primcache::bench {

double InChild(const std::function<double()>& measure) {
  auto* const shared =
      static_cast<double*>(mmap(nullptr, sizeof(double), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = fork();
  if (child == 0) {
    *shared = measure();
    _exit(0);
  }
  if (int status = 0;
      child < 0 || waitpid(child, &status, 0) != child || status != 0) {
    Fail(absl::InternalError("the process that measures failed"));
  }
  const double result = *shared;
  munmap(shared, sizeof(double));
  return result;
}

}  // namespace primcache::bench
