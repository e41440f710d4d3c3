#include "store/policy.h"

#include <list>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "support/shell.h"

namespace primcache::test::policy_test {
namespace {

using Trace = std::vector<uint64_t>;

double LruMisses(const Trace& trace, size_t capacity) {
  std::list<uint64_t> order;
  std::map<uint64_t, std::list<uint64_t>::iterator> places;
  double misses = 0;
  for (uint64_t id : trace) {
    if (places.contains(id)) {
      order.erase(places[id]);
    } else {
      ++misses;
    }
    places[id] = order.insert(order.end(), id);
    if (order.size() <= capacity) continue;
    places.erase(order.front());
    order.pop_front();
  }
  return misses;
}

// A value that holds its own ID.
void* ValueOf(uint64_t id) {
  static std::map<uint64_t, uint64_t> values;
  return &(values[id] = id);
}

double Misses(const Trace& trace, size_t capacity) {
  store::Policy policy;
  policy.SetRoom({.items = capacity});
  std::set<uint64_t> cached;
  double misses = 0;
  for (uint64_t id : trace) {
    if (!cached.insert(id).second) {
      policy.Touch(id);
      continue;
    }
    ++misses;
    policy.Insert(id, 1, 1, ValueOf(id));
    if (cached.size() > capacity) {
      EXPECT_EQ(cached.erase(*static_cast<uint64_t*>(policy.Evict())), 1);
    }
  }
  return misses;
}

void AddLoop(Trace& trace, uint64_t first, uint64_t count, int rounds) {
  for (uint64_t i = 0; i < count * rounds; ++i)
    trace.push_back(first + i % count);
}

TEST(Policy, KeepsMostOfALoopLargerThanTheCache) {
  Trace trace;
  AddLoop(trace, 0, 120, 100);
  EXPECT_EQ(LruMisses(trace, 100), 12000);
  EXPECT_LT(Misses(trace, 100), 3600);
}

TEST(Policy, KeepsHotItemsThroughOneOffs) {
  Trace trace;
  for (int round = 0; round < 50; ++round) {
    AddLoop(trace, 0, 50, 1);
    AddLoop(trace, 1000 + 200 * round, 200, 1);
  }
  EXPECT_LT(Misses(trace, 100), 50 * 200 + 3 * 50);
}

TEST(Policy, AdaptsWhenOneModelReplacesAnother) {
  Trace trace;
  AddLoop(trace, 0, 120, 100);
  const double before = Misses(trace, 100);
  AddLoop(trace, 1000, 90, 100);
  EXPECT_LE(Misses(trace, 100) - before, 3 * 90);
}

TEST(Policy, IsLruWhereRecencyIsAllThatCounts) {
  Trace trace;
  for (int model = 0; model < 100; ++model)
    AddLoop(trace, uint64_t{100} * model, 60, 2);
  EXPECT_EQ(Misses(trace, 64), LruMisses(trace, 64));
}

TEST(Policy, UnderAByteLimitPrefersWhatIsCostlyForItsSize) {
  // All 200 are as popular and as large, but the odd ones take 20 times as
  // long.
  store::Policy policy;
  policy.SetRoom({.bytes = 1000});
  std::set<uint64_t> cached;
  std::mt19937 random(1);
  double misses[2] = {};
  for (int i = 0; i < 40000; ++i) {
    const uint64_t id = random() % 200;
    if (!cached.insert(id).second) {
      policy.Touch(id);
      continue;
    }
    ++misses[id % 2];
    policy.Insert(id, 10, id % 2 == 1 ? 20 : 1, ValueOf(id));
    if (cached.size() > 100)
      cached.erase(*static_cast<uint64_t*>(policy.Evict()));
  }
  EXPECT_LT(misses[1], misses[0] / 2);
}

TEST(Policy, ItsHistoryIsBounded) {
  store::Policy policy;
  policy.SetRoom({.items = 10});
  size_t bytes = 0;
  for (uint64_t id = 0; id < 20000; ++id) {
    policy.Insert(id, 1, 1, ValueOf(id));
    if (policy.size() > 10) policy.Evict();
    if (id == 1000) bytes = policy.bytes();
  }
  EXPECT_EQ(policy.bytes(), bytes);
}

Trace Executions(const std::string& log) {
  const Ran lines =
      Shell(absl::StrCat("gzip -dc ", SharedData("logs/" + log + ".log.gz"),
                         " | sed -n 's/.*,exec,cpu,\\(.*\\),.*/\\1/p'"));
  std::map<std::string_view, uint64_t> ids;
  Trace trace;
  for (std::string_view line :
       absl::StrSplit(lines.out, '\n', absl::SkipEmpty())) {
    trace.push_back(ids.try_emplace(line, ids.size()).first->second);
  }
  return trace;
}

TEST(SharedLogs, ThePolicyBeatsLruAndIsNeverMuchWorse) {
  NEEDS_SHARED_DATA();
  std::map<std::string, Trace> traces;
  for (const char* log : {"resnet18", "resnet18_blocked", "ocr", "ocr_bucket32",
                          "ocr_interleaved", "bert", "bert_int8", "training",
                          "graph_api", "onednn_3_13"}) {
    const Trace& trace = traces[log] = Executions(log);
    for (size_t capacity : {16, 64, 256, 1024}) {
      EXPECT_LE(Misses(trace, capacity), 1.05 * LruMisses(trace, capacity))
          << log << " " << capacity;
    }
  }
  EXPECT_EQ(LruMisses(traces["resnet18"], 256), 2850);
  EXPECT_EQ(LruMisses(traces["bert"], 256), 1255);
  EXPECT_LE(Misses(traces["resnet18"], 256) + Misses(traces["bert"], 256),
            0.9 * (2850 + 1255));
}

}  // namespace
}  // namespace primcache::test::policy_test
