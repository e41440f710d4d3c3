// Transformer layers of width 384 with 12 heads, written with the typed ops.

#ifndef PRIMCACHE_BENCH_TRANSFORMER_H_
#define PRIMCACHE_BENCH_TRANSFORMER_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "primcache/primcache.h"

namespace primcache::bench {

class Transformer {
 public:
  static constexpr int64_t kLongest = 1024;

  explicit Transformer(int layers);

  // `rows` new tokens attend to `history` tokens, which end with them. In an
  // encoder the two are the same.
  void Run(Context& context, int64_t rows, int64_t history);

 private:
  struct Layer {
    Weights queries, keys, values, out, expand, contract;
    std::vector<float> key_cache, value_cache;
  };

  std::deque<std::vector<float>> values_;
  std::vector<Layer> layers_;
  std::vector<float> small_, input_, x_, queries_, mixed_, wide_, scores_;
};

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_TRANSFORMER_H_
