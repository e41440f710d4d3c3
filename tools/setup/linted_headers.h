// Outside headers that tools/lint.sh parses once, and not again for each file.

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <thread>
#include <unordered_set>

#ifdef PRIMCACHE_LINTING_TESTS
#include <gtest/gtest.h>
#endif
