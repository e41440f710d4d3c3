// Unloads a module that holds primcache, while a thread that used it is alive.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <future>
#include <thread>

int main(int, char** argv) {
  void* const module = dlopen(argv[1], RTLD_NOW);
  if (module == nullptr) {
    std::puts(dlerror());
    return 2;
  }
  const auto run = reinterpret_cast<bool (*)()>(dlsym(module, "RunInModule"));
  std::promise<bool> ran;
  std::promise<void> unloaded;
  std::thread worker([&] {
    ran.set_value(run());
    unloaded.get_future().wait();
  });
  const bool right = ran.get_future().get();
  dlclose(module);
  unloaded.set_value();
  worker.join();
  if (fork() == 0) _exit(0);
  int status = -1;
  wait(&status);
  return right && status == 0 ? 0 : 1;
}
