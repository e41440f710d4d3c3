// Sessions decide who shares a cache entry and when it goes.
//
//   kDefaultSession   Each thread has its own entries, until it exits.
//   kClearingSession  Entries are grouped by the current input shape. Past the
//                     shape capacity, the least recently used group goes.
//   any other ID      Threads share entries until Context::DropSession().
//
// Everything here reads or changes the calling thread's own settings, which
// apply to every context, so all of it is thread-safe. A new thread starts in
// the default session. Prefer a SessionScope; the setters are for a framework
// that has no scope to put one in.

#ifndef PRIMCACHE_SESSION_H_
#define PRIMCACHE_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace primcache {
#pragma GCC visibility push(default)

using SessionId = int64_t;
inline constexpr SessionId kDefaultSession = 0;
inline constexpr SessionId kClearingSession = -1;

void set_cur_session_id(SessionId id);
SessionId get_cur_session_id();

// Any text that tells this request's input shapes from others'. The view that
// the getter returns lasts until the shape is next set.
void set_cur_input_shape(std::string_view shape);
std::string_view get_cur_input_shape();

// How many input shapes the clearing session keeps: 1 at first, and at least 1.
void set_cur_shape_capacity(size_t capacity);
size_t get_cur_shape_capacity();

// Makes `id` the calling thread's session until the scope ends, and then
// restores the session, the input shape and the shape capacity.
// Scopes nest. Destroy one on the thread that made it.
class SessionScope {
 public:
  [[nodiscard]] explicit SessionScope(SessionId id);
  // The clearing session, with this input shape and shape capacity.
  [[nodiscard]] SessionScope(std::string_view input_shape,
                             size_t shape_capacity);
  ~SessionScope();
  SessionScope(const SessionScope&) = delete;
  SessionScope& operator=(const SessionScope&) = delete;

 private:
  SessionId outer_id_;
  std::string outer_shape_;
  size_t outer_capacity_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_SESSION_H_
