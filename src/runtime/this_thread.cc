#include "runtime/this_thread.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

#include "runtime/runtime.h"

namespace primcache {
namespace runtime {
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

}  // namespace runtime

using runtime::this_thread;

void set_cur_session_id(SessionId id) { this_thread.session = id; }
SessionId get_cur_session_id() { return this_thread.session; }

void set_cur_input_shape(std::string_view shape) {
  if (shape == get_cur_input_shape()) return;
  runtime::ThreadRecord::Get().input_shape = shape;
}

std::string_view get_cur_input_shape() { return this_thread.input_shape(); }

void set_cur_shape_capacity(size_t capacity) {
  this_thread.shape_capacity = std::max<size_t>(capacity, 1);
}
size_t get_cur_shape_capacity() { return this_thread.shape_capacity; }

SessionScope::SessionScope(SessionId id)
    : outer_id_(this_thread.session),
      outer_shape_(get_cur_input_shape()),
      outer_capacity_(this_thread.shape_capacity) {
  set_cur_session_id(id);
}

SessionScope::SessionScope(std::string_view input_shape, size_t shape_capacity)
    : SessionScope(kClearingSession) {
  set_cur_input_shape(input_shape);
  set_cur_shape_capacity(shape_capacity);
}

SessionScope::~SessionScope() {
  this_thread.session = outer_id_;
  this_thread.shape_capacity = outer_capacity_;
  if (this_thread.record != nullptr) {
    this_thread.record->input_shape = std::move(outer_shape_);
  }
}

}  // namespace primcache
