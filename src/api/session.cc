#include "primcache/session.h"

#include <algorithm>
#include <utility>

#include "runtime/this_thread.h"

namespace primcache {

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
