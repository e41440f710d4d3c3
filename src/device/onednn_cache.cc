#include "device/onednn_cache.h"

#include <algorithm>
#include <cstdlib>
#include <list>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "oneapi/dnnl/dnnl.h"
#include "process/fork.h"

namespace primcache::device {
namespace {

constexpr size_t kDefaultCapacity = 1024;
// Other code may fill a place unseen, with something as large as a matmul.
constexpr size_t kUnseenBytes = size_t{345} << 10;

constinit std::atomic<bool> cache_destroyed{false};

// oneDNN's cache is a static, made on first use, and touching it after its
// destructor crashes. Setting the capacity uses a second one. A handler that is
// registered after both exist runs just before they go.
size_t Capacity() {
  int capacity = 0;
  if (!cache_destroyed) dnnl_get_primitive_cache_capacity(&capacity);
  [[maybe_unused]] static const int registered = [&] {
    dnnl_set_primitive_cache_capacity(capacity);
    return std::atexit([] { cache_destroyed = true; });
  }();
  return capacity;
}

void SetCapacity(size_t capacity) {
  if (!cache_destroyed)
    dnnl_set_primitive_cache_capacity(static_cast<int>(capacity));
}

bool EnvironmentSetsCapacity() {
  return std::ranges::any_of(
      std::initializer_list{"ONEDNN_PRIMITIVE_CACHE_CAPACITY",
                            "DNNL_PRIMITIVE_CACHE_CAPACITY"},
      [](const char* name) {
        const char* const text = std::getenv(name);
        return text != nullptr && *text != '\0';
      });
}

}  // namespace

// oneDNN evicts the least recently used. So what it holds of ours is among the
// last `capacity` primitives that we have noted, which are `places`.
struct Governor {
  struct Place : OneDnnCacheShare::Primitive {
    size_t room() const {
      return keyless ? bytes : std::max(bytes, kUnseenBytes);
    }
    OneDnnCacheShare* owner;
  };

  // Runs `change` under the mutex, and then sets the capacity.
  static void Edit(absl::FunctionRef<void(Governor&)> change) {
    static auto* const governor = new Governor();
    const process::Lock lock(governor->mutex);
    governor->WatchHost();
    change(*governor);
    governor->Apply();
  }

  void WatchHost() {
    const size_t now = Capacity();
    if (shares.empty()) {
      hosts.reset();
      if (now != kDefaultCapacity || EnvironmentSetsCapacity()) hosts = now;
    } else if (now != capacity) {
      hosts = now;
      turned_off = false;
    }
    capacity = now;
  }

  void Apply() {
    size_t wanted = turned_off ? 0 : hosts.value_or(0);
    if (turned_off || hosts || pauses > 0) {
      while (!places.empty()) Remove(places.begin());
    } else {
      wanted = Fit();
    }
    Set(wanted);
  }

  // Forgets the oldest places until each share fits, and returns the capacity
  // that leaves oneDNN no more than those.
  size_t Fit() {
    const size_t before = places.size();
    size_t spare = kDefaultCapacity;
    for (const OneDnnCacheShare* share : shares) {
      while (share->place_bytes_ > share->Limit()) Remove(places.begin());
      spare = std::min(spare,
                       (share->Limit() - share->place_bytes_) / kUnseenBytes);
    }
    if (places.size() < before) Set(places.size());
    if (places.size() > kDefaultCapacity) Remove(places.begin());
    return std::min(places.size() + spare, kDefaultCapacity);
  }

  void Set(size_t wanted) {
    if (std::exchange(capacity, wanted) != wanted) SetCapacity(wanted);
  }
  std::list<Place>::iterator Find(const void* id) {
    const auto found = by_id.find(id);
    return found != by_id.end() ? found->second : places.end();
  }
  void Add(const Place& place) {
    std::list<Place> added = {place};
    if (place.id != nullptr) by_id[place.id] = added.begin();
    places.splice(places.end(), added);
    place.owner->charge_ += place.bytes;
    place.owner->place_bytes_ += place.room();
    place.owner->keyless_ += place.keyless ? 1 : 0;
  }
  void Remove(std::list<Place>::iterator place) {
    place->owner->charge_ -= place->bytes;
    place->owner->place_bytes_ -= place->room();
    place->owner->keyless_ -= place->keyless ? 1 : 0;
    by_id.erase(place->id);
    places.erase(place);
  }
  void Release(const OneDnnCacheShare& share) {
    if (share.place_bytes_ == 0) return;
    while (share.place_bytes_ > 0) Remove(places.begin());
    Set(places.size());
  }

  process::Mutex mutex;
  std::vector<OneDnnCacheShare*> shares;
  // The oldest first.
  std::list<Place> places;
  std::unordered_map<const void*, std::list<Place>::iterator> by_id;
  // What oneDNN was last seen or told to have.
  size_t capacity = 0;
  std::optional<size_t> hosts;
  bool turned_off = false;
  int pauses = 0;
};

OneDnnCacheState StateOfOneDnnCache() {
  OneDnnCacheState state;
  Governor::Edit([&](const Governor& all) {
    state = {all.capacity, all.hosts && !all.turned_off};
  });
  return state;
}

void EmptyOneDnnCache() {
  Governor::Edit([](Governor& all) {
    while (!all.places.empty()) all.Remove(all.places.begin());
    all.Set(0);
  });
}

// The cache hands out the very descriptor that its primitive holds, and a new
// primitive holds a copy. The attributes lie inside the descriptor.
const void* IdOf(const_dnnl_primitive_desc_t descriptor) {
  const_dnnl_primitive_attr_t attributes = nullptr;
  dnnl_primitive_desc_get_attr(descriptor, &attributes);
  return attributes;
}

OneDnnCacheShare::OneDnnCacheShare(size_t budget, bool turns_off,
                                   std::atomic<size_t>& charge)
    : turns_off_(turns_off), charge_(charge), budget_(budget) {
  Governor::Edit([&](Governor& all) {
    all.shares.push_back(this);
    all.turned_off |= turns_off;
  });
}

// Keyless primitives get half the budget, and whatever else is idle but an
// eighth, into which the context's own cache can grow.
size_t OneDnnCacheShare::Limit() const {
  const size_t eighth = budget_ / 8;
  if (keyless_ == 0) return eighth;
  return 7 * eighth - std::min(charged_elsewhere_, 3 * eighth);
}

void OneDnnCacheShare::Note(const Primitive& primitive, size_t charged) {
  Governor::Edit([&](Governor& all) {
    if (std::ranges::count(all.shares, this) == 0) return;
    charged_elsewhere_ = charged - std::min(charged, charge_.load());
    if (const auto known = all.Find(primitive.id); known != all.places.end())
      all.Remove(known);
    all.Add({primitive, this});
  });
}

OneDnnCacheShare::Primitive OneDnnCacheShare::Reuse(const void* id) {
  Primitive found;
  Governor::Edit([&](Governor& all) {
    const auto place = all.Find(id);
    if (place == all.places.end() || place->owner != this || !place->keyless)
      return;
    found = *place;
    all.places.splice(all.places.end(), all.places, place);
  });
  return found;
}

void OneDnnCacheShare::SetBudget(size_t budget) {
  Governor::Edit([&](Governor&) { budget_ = budget; });
}

void OneDnnCacheShare::Release() {
  Governor::Edit([&](Governor& all) { all.Release(*this); });
}

void OneDnnCacheShare::Close() {
  Governor::Edit([&](Governor& all) {
    all.Release(*this);
    std::erase(all.shares, this);
    all.turned_off &=
        std::ranges::any_of(all.shares, &OneDnnCacheShare::turns_off_);
  });
}

OneDnnCachePause::OneDnnCachePause() {
  Governor::Edit([](Governor& all) { ++all.pauses; });
}

OneDnnCachePause::~OneDnnCachePause() {
  Governor::Edit([](Governor& all) { --all.pauses; });
}

}  // namespace primcache::device
