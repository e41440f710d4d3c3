// JSON output.

#ifndef PRIMCACHE_CLI_JSON_H_
#define PRIMCACHE_CLI_JSON_H_

#include <string>

#include "nlohmann/json.hpp"

namespace primcache::cli {

using Json = nlohmann::ordered_json;

// ASCII only, with bytes that are not UTF-8 replaced.
inline std::string ToText(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_JSON_H_
