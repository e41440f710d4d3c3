#include "runtime/this_thread.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <new>

#include "runtime/runtime.h"

namespace primcache::runtime {
namespace {

void OnThreadExit(void* pointer) {
  const std::unique_ptr<ThreadRecord> record(
      static_cast<ThreadRecord*>(pointer));
  this_thread.runtime_id = 0;
  this_thread.record = nullptr;
  for (const ThreadRecord::Visit& visit : record->visits) {
    if (auto runtime = visit.runtime.lock()) runtime->Dismiss(*visit.worker);
  }
}

pthread_key_t MakeExitKey() {
  // Threads call OnThreadExit, and OpenMP's workers run oneDNN's code, long
  // after a dlclose(). So the library that holds this code is never unloaded.
  if (Dl_info self;
      dladdr(reinterpret_cast<void*>(&OnThreadExit), &self) != 0) {
    dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
  pthread_key_t key;
  if (pthread_key_create(&key, OnThreadExit) != 0) throw std::bad_alloc();
  return key;
}

}  // namespace

constinit thread_local ThisThread this_thread;

ThreadRecord& ThreadRecord::Get() {
  if (this_thread.record != nullptr) return *this_thread.record;
  static const pthread_key_t key = MakeExitKey();
  static std::atomic<uint64_t> last_token{0};
  auto record = std::make_unique<ThreadRecord>();
  record->token = ++last_token;
  if (pthread_setspecific(key, record.get()) != 0) throw std::bad_alloc();
  this_thread.record = record.release();
  return *this_thread.record;
}

}  // namespace primcache::runtime
