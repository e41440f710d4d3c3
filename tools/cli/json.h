// JSON output.

#ifndef PRIMCACHE_CLI_JSON_H_
#define PRIMCACHE_CLI_JSON_H_

#include <optional>
#include <string>

#include "nlohmann/json.hpp"

namespace primcache::cli {

using Json = nlohmann::ordered_json;

// ASCII only, with bytes that are not UTF-8 replaced.
inline std::string ToText(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_JSON_H_
