// How the Paddle-style layer holds values whose types are the framework's own.
// Include primcache/paddle.h.

#ifndef PRIMCACHE_PADDLE_OPAQUE_H_
#define PRIMCACHE_PADDLE_OPAQUE_H_

#include <any>
#include <string>
#include <utility>

namespace primcache::paddle {
#pragma GCC visibility push(default)

// A place, a data layout or an attribute. It converts from any type, and back
// to that same type only; another throws std::bad_any_cast. An empty one
// converts to the default value of any type.
class Opaque {
 public:
  Opaque() = default;
  Opaque(const char* text) : value_(std::string(text)) {}
  template <typename T>
  Opaque(T value) : value_(std::move(value)) {}

  template <typename T>
  const T& get() const {
    return std::any_cast<const T&>(value_);
  }
  template <typename T>
  operator T() const {
    return value_.has_value() ? get<T>() : T();
  }
  // False if it is empty.
  template <typename T>
  bool operator==(const T& other) const {
    return value_.has_value() && get<T>() == other;
  }

 private:
  std::any value_;
};

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_OPAQUE_H_
