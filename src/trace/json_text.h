// Values as strict JSON.

#ifndef PRIMCACHE_TRACE_JSON_TEXT_H_
#define PRIMCACHE_TRACE_JSON_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace primcache::trace {

// What is not UTF-8 becomes U+FFFD.
std::string Json(std::string_view text);
std::string Json(int64_t value);
// Null unless it is finite.
std::string Json(double value);

}  // namespace primcache::trace

#endif  // PRIMCACHE_TRACE_JSON_TEXT_H_
