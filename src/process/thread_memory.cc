#include "process/thread_memory.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "process/heap.h"

namespace primcache::process {
namespace {

using Make = absl::FunctionRef<std::shared_ptr<const void>()>;
using Block = std::unique_ptr<char[]>;

constexpr size_t kMostResults = 12;
constexpr size_t kEnoughBytes = size_t{3} << 19;
constexpr size_t kRoomBytes = size_t{10} << 20;
// glibc would map a block of 128 KiB by itself.
constexpr size_t kRoomBlock = size_t{124} << 10;
constexpr size_t kBallastBlock = size_t{32} << 10;

size_t PageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// `allocated` gives the bytes that this thread has allocated and not freed.
size_t MeasureByCount(Make make, absl::FunctionRef<int64_t()> allocated) {
  // What is mapped, as generated code is, always faults. The heap may do so
  // too, but hardly for every result, since each is freed before the next.
  size_t mapped = SIZE_MAX;
  size_t heap = 0;
  size_t count = 0;
  for (; count < kMostResults / 2; ++count) {
    const size_t faulted = BytesFaultedIn();
    const int64_t before = allocated();
    const std::shared_ptr<const void> result = make();
    if (result == nullptr) return 0;
    heap += std::max<int64_t>(allocated() - before, 0);
    mapped = std::min(mapped, BytesFaultedIn() - faulted);
  }
  return heap + count * mapped;
}

size_t MeasureInJemalloc(Make make, MallocControl control) {
  const auto read = [&](const char* name) {
    int64_t bytes = 0;
    size_t size = sizeof(bytes);
    control(name, &bytes, &size, nullptr, 0);
    return bytes;
  };
  return MeasureByCount(make, [&] {
    return read("thread.allocated") - read("thread.deallocated");
  });
}

// tcmalloc calls its hooks on every thread. They avoid thread-local data, whose
// first use may allocate.
constinit std::atomic<pthread_t> hooked_thread{};
constinit int64_t hooked_bytes = 0;

void CountHooked(const void* block, int64_t sign) {
  if (block != nullptr && hooked_thread == pthread_self())
    hooked_bytes += sign * static_cast<int64_t>(
                               malloc_usable_size(const_cast<void*>(block)));
}
void OnNew(const void* block, size_t /*size*/) { CountHooked(block, 1); }
void OnDelete(const void* block) { CountHooked(block, -1); }

// Says whether tcmalloc is there and did it.
template <typename Hook>
bool ChangeHook(const char* function, Hook* hook) {
  void* const change = dlsym(RTLD_DEFAULT, function);
  return change != nullptr &&
         reinterpret_cast<int (*)(Hook*)>(change)(hook) != 0;
}

size_t MeasureInTcmalloc(Make make) {
  hooked_thread = pthread_self();
  const absl::Cleanup unhook = [] {
    ChangeHook("MallocHook_RemoveNewHook", OnNew);
    ChangeHook("MallocHook_RemoveDeleteHook", OnDelete);
  };
  if (!ChangeHook("MallocHook_AddNewHook", OnNew) ||
      !ChangeHook("MallocHook_AddDeleteHook", OnDelete))
    return 0;
  return MeasureByCount(make, [] { return hooked_bytes; });
}

bool FaultsAreCounted() {
  const size_t before = BytesFaultedIn();
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  *static_cast<volatile char*>(page) = 1;
  munmap(page, 1);
  return BytesFaultedIn() > before;
}

void DropPages(const Block& block, size_t bytes) {
  const size_t page = PageBytes();
  const size_t skipped = page - reinterpret_cast<uintptr_t>(block.get()) % page;
  madvise(block.get() + skipped, (bytes - skipped) / page * page,
          MADV_DONTNEED);
}

// Leaves this thread's heap with one hole of some megabytes, which is not
// resident. The blocks that it returns fill the smaller holes, and lie above
// that one: what is freed at the top of a heap goes back to the system unseen.
std::vector<Block> MakeRoom() {
  std::vector<Block> room(kRoomBytes / kRoomBlock);
  for (Block& block : room)
    DropPages(block = std::make_unique_for_overwrite<char[]>(kRoomBlock),
              kRoomBlock);
  std::vector<Block> lid(96);
  for (size_t i = 0; i < lid.size(); ++i)
    lid[i] =
        std::make_unique_for_overwrite<char[]>(i < 32 ? 16 << 10 : 2 << 10);
  lid.push_back(std::move(room.back()));
  return lid;
}

size_t MeasureByFaults(Make make) {
  const std::vector<Block> lid = MakeRoom();
  std::vector<std::shared_ptr<const void>> results;
  const size_t start = BytesFaultedIn();
  size_t faulted = 0;
  for (; results.size() < kMostResults && faulted < kEnoughBytes;
       faulted = BytesFaultedIn() - start) {
    if (results.emplace_back(make()) == nullptr) return 0;
  }
  // Ballast takes up what was freed again without a fault, and the rest of it
  // faults. So the faults beyond its size are of what was kept.
  std::vector<Block> ballast(std::min(faulted, kRoomBytes) / kBallastBlock);
  for (Block& block : ballast)
    DropPages(block = std::make_unique<char[]>(kBallastBlock), kBallastBlock);
  faulted = BytesFaultedIn() - start;
  const size_t kept =
      faulted - std::min(faulted, ballast.size() * kBallastBlock);
  results.clear();
  ballast.clear();
  MakeRoom();
  return kept;
}

}  // namespace

size_t BytesFaultedIn() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // A sanitizer's allocator faults in new pages for every temporary.
  return 0;
#endif
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return static_cast<size_t>(usage.ru_minflt) * PageBytes();
}

size_t MeasureKept(Make make) {
  // A trim would take away what `make` frees before that has been counted. This
  // also keeps measurements apart.
  const std::unique_lock pause = PauseTrims();
  if (const MallocControl control = Jemalloc())
    return MeasureInJemalloc(make, control);
  if (dlsym(RTLD_DEFAULT, "MallocHook_AddNewHook") != nullptr)
    return MeasureInTcmalloc(make);
  return FaultsAreCounted() ? MeasureByFaults(make) : 0;
}

}  // namespace primcache::process
