// Sessions decide which threads share a cache entry, and when it is freed.
//
//   kDefaultSession   Each thread has its own entries, until it exits.
//   kClearingSession  Entries are grouped by the current input shape. Past the
//                     shape capacity, the least recently used group is freed.
//   any other ID      Threads share entries until Context::DropSession().
//
// Everything here reads or changes only the calling thread's settings, so all
// of it is thread-safe. The settings apply to every context. A new thread
// starts in the default session. Prefer a SessionScope; the setters are for
// frameworks that have no suitable scope to hold one.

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

// The input shape is any text that distinguishes this request's input shapes
// from those of other requests. The clearing session groups its entries by this
// text. The view that the getter returns is valid until the shape is next set.
void set_cur_input_shape(std::string_view shape);
std::string_view get_cur_input_shape();

// How many input shapes the clearing session keeps. The default and the minimum
// are both 1.
void set_cur_shape_capacity(size_t capacity);
size_t get_cur_shape_capacity();

// Makes `id` the calling thread's session until the scope ends, and then
// restores the session, the input shape and the shape capacity.
// Scopes nest. Destroy one on the thread that made it.
class SessionScope {
 public:
  [[nodiscard]] explicit SessionScope(SessionId id);
  // Enters the clearing session, with this input shape and shape capacity.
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
