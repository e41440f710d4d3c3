// Assertions on an absl::Status or absl::StatusOr.

#ifndef PRIMCACHE_TESTS_SUPPORT_STATUS_H_
#define PRIMCACHE_TESTS_SUPPORT_STATUS_H_

#include <initializer_list>
#include <string_view>

#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "oneapi/dnnl/dnnl_version.h"

namespace primcache::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult IsOk(const absl::Status& status) {
  return testing::AssertionResult(status.ok()) << status.ToString();
}

inline testing::AssertionResult FailsWith(
    const absl::Status& status,
    std::initializer_list<std::string_view> phrases) {
  bool found = !status.ok();
  for (std::string_view phrase : phrases) {
    found = found && status.message().find(phrase) != std::string_view::npos;
  }
  return testing::AssertionResult(found) << status.ToString();
}

}  // namespace primcache::test

#define ASSERT_OK(...) \
  ASSERT_TRUE(::primcache::test::IsOk(::primcache::test::StatusOf(__VA_ARGS__)))
#define EXPECT_OK(...) \
  EXPECT_TRUE(::primcache::test::IsOk(::primcache::test::StatusOf(__VA_ARGS__)))
// The message must hold each of the phrases.
#define EXPECT_FAILS(result, ...)           \
  EXPECT_TRUE(::primcache::test::FailsWith( \
      ::primcache::test::StatusOf(result), {__VA_ARGS__}))

#endif  // PRIMCACHE_TESTS_SUPPORT_STATUS_H_
