// Copies the next batches of input to the device while the current batch is
// being computed.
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

// Returns the next batch, or nullopt at the end of the input. The tensors are
// in host memory, and must stay valid until the next call. The source is called
// on the loader's thread, and is never called again after an error or the end.
// An exception counts as an error.
using BatchSource =
    std::function<absl::StatusOr<std::optional<std::vector<ConstTensor>>>()>;

struct PrefetchOptions {
  // The type and layout to convert a tensor to. If a field is unset, the tensor
  // keeps its own type or layout.
  struct Format {
    std::optional<DataType> type = {};
    std::optional<Layout> layout = {};
  };

  // How many batches may be loaded ahead, from 1 to 1,024.
  size_t depth = 2;
  // formats[i] applies to tensor i of each batch. Tensors past the end of this
  // list are not converted.
  std::vector<Format> formats = {};
};

class PrefetchLoader {
 public:
  using Batch = std::span<const Tensor>;

  // Starts the loader's thread. Batches go to the device that the calling
  // thread's ops run on, and conversions run in the calling thread's current
  // session. `context` must outlive the loader.
  PrefetchLoader(Context& context, BatchSource source,
                 PrefetchOptions options = {});
  // Waits for any call of the source that is in progress, and for any queued
  // work that may be using a batch.
  ~PrefetchLoader();
  PrefetchLoader(const PrefetchLoader&) = delete;
  PrefetchLoader& operator=(const PrefetchLoader&) = delete;

  // Returns the source's batches in order. After the source fails or ends,
  // every call returns the source's error or nullopt. You may pass a batch to
  // ops until the next call of Next(). The loader reuses the batch's buffers
  // once those ops have finished.
  absl::StatusOr<std::optional<Batch>> Next();

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_PREFETCH_H_
