#include "store/store.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <thread>
#include <vector>

#include "signature/key.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::store_test {
namespace {

struct Number : store::Value {
  explicit Number(int number) : value(number) {}
  int value;
};

// One thread's way into a store, in session 1, with every key hashed alike.
class Client {
 public:
  Client(store::Store& store, uint64_t thread)
      : store_(store), thread_(thread) {
    store_.AddTable(*table_);
  }
  ~Client() { store_.RemoveTable(*table_, thread_); }

  absl::StatusOr<int> Get(std::span<const uint64_t> words,
                          store::Store::Make make,
                          OpKind kind = OpKind::kCustom) {
    const store::KeyView key = {words, /*hash=*/0};
    const std::lock_guard hold(*table_);
    std::shared_ptr<store::Slot> slot;
    if (const auto* found = table_->Find(key)) {
      slot = *found;
      store_.CountHit(*table_, *slot);
    } else {
      const auto resolved = store_.Resolve(
          *table_, {key, key, kind, {1, thread_}}, make,
          [](const store::Value&) { return std::make_shared<store::Slot>(); });
      if (!resolved.ok()) return resolved.status();
      slot = resolved->slot;
    }
    return static_cast<const Number&>(*slot->node->value).value;
  }

 private:
  store::Store& store_;
  uint64_t thread_;
  std::shared_ptr<store::FrontTable> table_ =
      std::make_shared<store::FrontTable>();
};

auto Makes(int number) {
  return
      [number] { return store::Made{std::make_shared<Number>(number), 100}; };
}

constexpr uint64_t kKey[] = {1};

TEST(Store, AHashCollisionIsNotAHit) {
  Key a(OpKind::kReorder);
  Key b(OpKind::kReorder);
  a.AddOperand(Arg::kSrc, {DataType::kF32, {1, 23}});
  b.AddOperand(Arg::kSrc, {DataType::kF32, {12, 3}});
  store::Store store({});
  for (uint64_t thread : {1, 2}) {
    Client client(store, thread);
    for (int pass = 0; pass < 2; ++pass) {
      EXPECT_EQ(*client.Get(a.words(), Makes(1)), 1);
      EXPECT_EQ(*client.Get(b.words(), Makes(2)), 2);
    }
  }
  EXPECT_EQ(store.Report().total.compiles, 2);
}

TEST(Store, ConcurrentMissesMakeOnceAndShareTheOutcome) {
  for (bool fails : {false, true}) {
    store::Store store({});
    std::atomic<int> arrived = 0;
    std::atomic<int> made = 0;
    OnThreads(8, [&](int thread) {
      Client client(store, thread);
      ++arrived;
      const absl::StatusOr<int> result =
          client.Get(kKey, [&]() -> absl::StatusOr<store::Made> {
            ++made;
            while (arrived < 8) std::this_thread::yield();
            std::this_thread::sleep_for(std::chrono::milliseconds(200));
            if (fails) return absl::InternalError("broken");
            return Makes(5)();
          });
      EXPECT_EQ(result,
                fails ? absl::StatusOr<int>(absl::InternalError("broken")) : 5);
    });
    // A thread that comes after a failure has landed rightly tries again.
    EXPECT_LE(made, fails ? 7 : 1);
    EXPECT_EQ(store.Report().total.misses, fails ? 0 : 1);
    EXPECT_EQ(store.Report().total.hits, fails ? 0 : 7);
  }
}

TEST(Store, AnExceptionWhileMakingLeavesTheKeyFree) {
  store::Store store({});
  Client client(store, 1);
  EXPECT_THROW(client.Get(kKey, []() -> store::Made { throw std::bad_alloc(); })
                   .IgnoreError(),
               std::bad_alloc);
  EXPECT_EQ(*client.Get(kKey, Makes(3)), 3);
}

TEST(Store, EvictionRacingWithInstallsLeaksNothing) {
  store::Store store({.capacity = 2});
  std::deque<Client> clients;
  for (int thread = 0; thread < 4; ++thread)
    clients.emplace_back(store, thread);
  OnThreads(4, [&](int thread) {
    for (int i = 0; i < 5000; ++i) {
      const uint64_t key[] = {static_cast<uint64_t>(i / 2 % 7)};
      ASSERT_EQ(*clients[thread].Get(key, Makes(i / 2 % 7)), i / 2 % 7);
    }
  });
  const Stats stats = store.Report();
  EXPECT_EQ(stats.bytes.primitives, 200);
  EXPECT_EQ(stats.bytes.pinned, 0);
  EXPECT_EQ(stats.total.hits + stats.total.misses, 20000);
}

// As when a thread that waits for a parallel loop takes up another op.
TEST(Store, AThreadThatIsMakingAValueMayBeAskedForItAgain) {
  store::Store store({});
  Client outer(store, 1);
  Client inner(store, 1);
  const auto make = [&]() -> absl::StatusOr<store::Made> {
    EXPECT_EQ(inner.Get(kKey, Makes(2), OpKind::kReorder).value_or(0), 2);
    return Makes(1)();
  };
  EXPECT_EQ(outer.Get(kKey, make, OpKind::kReorder).value_or(0), 1);
  EXPECT_EQ(inner.Get(kKey, Makes(3), OpKind::kReorder).value_or(0), 1);
}

}  // namespace
}  // namespace primcache::test::store_test
