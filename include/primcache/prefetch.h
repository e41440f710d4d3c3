// Stages the next batches on the device while the current one computes.
//
// A loader is not thread-safe: one thread at a time may use it.

#ifndef PRIMCACHE_PREFETCH_H_
#define PRIMCACHE_PREFETCH_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/context.h"
#include "primcache/tensor.h"

namespace primcache {
#pragma GCC visibility push(default)

// Gives the next batch, or none at the end. The tensors are in host memory, and
// must stay until the next call. It is called on the loader's thread, and never
// again after an error or the end. An exception counts as an error.
using BatchSource =
    std::function<absl::StatusOr<std::optional<std::vector<ConstTensor>>>()>;

struct PrefetchOptions {
  // What a tensor is converted to. What is unset stays as it is.
  struct Format {
    std::optional<DataType> type = {};
    std::optional<Layout> layout = {};
  };

  // How many batches may be staged ahead, from 1 to 1,024.
  size_t depth = 2;
  // For the first tensors of each batch, in order.
  std::vector<Format> formats = {};
};

class PrefetchLoader {
 public:
  using Batch = std::span<const Tensor>;

  // Starts a thread, which stages on the device of the calling thread's ops and
  // converts in its session. `context` must outlive the loader.
  PrefetchLoader(Context& context, BatchSource source,
                 PrefetchOptions options = {});
  // Waits for a call of the source that is under way, and for the work that may
  // be using a batch.
  ~PrefetchLoader();
  PrefetchLoader(const PrefetchLoader&) = delete;
  PrefetchLoader& operator=(const PrefetchLoader&) = delete;

  // The source's batches in order, and then for ever its error or none. A batch
  // may be given to ops until the next call; its buffers are reused once that
  // work is done.
  absl::StatusOr<std::optional<Batch>> Next();

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_PREFETCH_H_
