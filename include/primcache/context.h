// A context owns a cache: its primitives, sessions, limits and counters.
//
// Every method is thread-safe and may be called while ops run. A context must
// outlive the calls that use it.

#ifndef PRIMCACHE_CONTEXT_H_
#define PRIMCACHE_CONTEXT_H_

#include <cstddef>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "primcache/session.h"
#include "primcache/stats.h"

namespace primcache {
namespace runtime {
class Runtime;
}  // namespace runtime

// A field that is left unset takes the value of its environment variable, and
// without that its default.
struct Options {
  // The most compiled primitives to keep. 0 turns caching off.
  // PRIMCACHE_CAPACITY; 4096.
  std::optional<size_t> capacity = {};
};

class Context {
 public:
  explicit Context(const Options& options = {});
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Not OK if a setting is malformed. Every op then returns this status.
  absl::Status status() const;

  // Frees the session's entries, and each primitive that only it used. The ID
  // may be used again.
  void DropSession(SessionId id);
  // Frees every entry and primitive. Counters and limits stay.
  void Clear();

  // Takes effect before it returns.
  void SetCapacity(size_t primitives);

  Stats GetStats() const;

 private:
  friend class runtime::Runtime;
  std::shared_ptr<runtime::Runtime> runtime_;
};

// A process-wide context with default options. It is never destroyed.
Context& DefaultContext();

}  // namespace primcache

#endif  // PRIMCACHE_CONTEXT_H_
