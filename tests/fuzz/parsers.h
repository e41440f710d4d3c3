// Gives any bytes to each of our parsers.

#ifndef PRIMCACHE_TESTS_FUZZ_PARSERS_H_
#define PRIMCACHE_TESTS_FUZZ_PARSERS_H_

#include <string_view>

namespace primcache::test {

// Returns false if something that was read does not survive being written and
// read again. Any other fault is a crash or an exception.
bool ParseEveryWay(std::string_view bytes);

}  // namespace primcache::test

#endif  // PRIMCACHE_TESTS_FUZZ_PARSERS_H_
