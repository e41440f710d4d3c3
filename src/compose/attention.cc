#include "compose/attention.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "compose/row_loops.h"
#include "device/guard.h"
#include "device/team.h"
#include "signature/layout.h"

namespace primcache::ops {
namespace {

// GEMM is near its peak from these sizes on, and their scores take 200 KiB of a
// core's second cache.
constexpr int64_t kMostRows = 96;
constexpr int64_t kMostKeys = 512;
// Fewer multiplications than this are not worth waking a thread for.
constexpr double kLeastWork = 1 << 15;

// In their canonical order.
enum Position { kQuery, kDst, kKey, kValue, kMask };

int64_t Count(int64_t total, int64_t each) { return (total + each - 1) / each; }
int64_t Lanes(int64_t count) {
  return Count(count, RunningSoftmax::kLanes) * RunningSoftmax::kLanes;
}

// A tensor of [batch, heads, length, depth].
struct View {
  explicit View(const TensorDesc& desc) : type(desc.type) {
    const Dims given = StridesOf(desc);
    for (int dim = 0; dim < 4; ++dim)
      strides[dim] = desc.dims[dim] > 1 ? given[dim] : 0;
    const int64_t length = desc.dims[2];
    depth = desc.dims[3];
    if (type != DataType::kF32) return;
    if ((depth == 1 || strides[3] == 1) &&
        (length == 1 || strides[2] >= depth)) {
      leading = std::max(strides[2], depth);
    } else if (strides[2] == 1 && strides[3] >= length) {
      leading = strides[3];
      transposed = true;
    }
  }

  Row At(std::byte* data, int64_t batch, int64_t head, int64_t position,
         int64_t column = 0) const {
    return {type,
            data + (batch * strides[0] + head * strides[1] +
                    position * strides[2] + column * strides[3]) *
                       (BitWidth(type) / 8),
            strides[3]};
  }

  DataType type;
  int64_t strides[4] = {};
  int64_t depth = 0;
  // The step between rows, or between columns if it is transposed. It is 0 if
  // GEMM cannot read the tensor in place.
  int64_t leading = 0;
  bool transposed = false;
};

class Attender {
 public:
  Attender(const Signature& op, const Target& target);

  size_t scratchpad_bytes() const {
    return threads_ * room_.end * sizeof(float);
  }
  absl::Status Run(const HostCall& call) const;

 private:
  // The heads that share keys are one matrix of queries, in which each position
  // has a row for each of them. A tile is a range of those rows.
  struct Tile {
    int64_t batch;
    int64_t key_head;
    int64_t first;
    int64_t rows;
  };
  // Keys or values, for GEMM.
  struct Matrix {
    const float* data;
    int64_t leading;
    bool transposed;
  };

  // How many keys the query in this row sees.
  int64_t Seen(int64_t row) const {
    return causal_ ? keys_ - queries_ + 1 + row / group_ : keys_;
  }
  Row RowOf(const HostCall& call, Position operand, const Tile& tile,
            int64_t row, int64_t column = 0) const {
    return views_[operand].At(
        call.at(operand), tile.batch,
        tile.key_head * group_ + (tile.first + row) % group_,
        (tile.first + row) / group_, column);
  }
  Matrix BlockOf(const HostCall& call, Position operand, const Tile& tile,
                 int64_t first, int64_t count, float* room) const;
  dnnl_status_t RunTile(const HostCall& call, const Tile& tile,
                        float* room) const;

  std::vector<View> views_;
  const float scale_;
  const bool causal_;
  int64_t key_heads_;
  int64_t group_;
  int64_t queries_;
  int64_t keys_;
  int64_t tile_rows_;
  int64_t tiles_;
  int64_t matrices_;
  int64_t score_stride_;
  int threads_;
  // Where each part of a thread's room starts, in floats. The queries are
  // first.
  struct {
    int64_t results, scores, block, end;
  } room_;
};

Attender::Attender(const Signature& op, const Target& target)
    : scale_(op.scales[0]), causal_(op.algorithm == Algorithm::kCausal) {
  for (const Operand& operand : op.operands) views_.emplace_back(operand.desc);
  const Dims& query = op.operands[kQuery].desc.dims;
  key_heads_ = op.operands[kKey].desc.dims[1];
  keys_ = op.operands[kKey].desc.dims[2];
  group_ = query[1] / key_heads_;
  queries_ = query[2];
  matrices_ = query[0] * key_heads_;
  const int64_t rows = queries_ * group_;
  tile_rows_ = Count(rows, Count(rows, kMostRows));
  tiles_ = Count(rows, tile_rows_);
  const double work =
      static_cast<double>(ElementCount(query)) * static_cast<double>(keys_);
  threads_ = static_cast<int>(std::clamp<double>(
      std::min(work / kLeastWork, static_cast<double>(matrices_ * tiles_)), 1,
      target.threads));

  const int64_t block = std::min(keys_, kMostKeys);
  // Rows that are a large power of two apart would evict each other.
  score_stride_ = Lanes(block) | RunningSoftmax::kLanes;
  const View& key = views_[kKey];
  const View& value = views_[kValue];
  room_.results = Lanes(tile_rows_ * key.depth);
  room_.scores = room_.results + Lanes(tile_rows_ * value.depth);
  room_.block = room_.scores + tile_rows_ * score_stride_;
  room_.end =
      room_.block + (key.leading == 0 || value.leading == 0
                         ? Lanes(block * std::max(key.depth, value.depth))
                         : 0);
}

Attender::Matrix Attender::BlockOf(const HostCall& call, Position operand,
                                   const Tile& tile, int64_t first,
                                   int64_t count, float* room) const {
  const View& view = views_[operand];
  const auto row = [&](int64_t key) {
    return view.At(call.at(operand), tile.batch, tile.key_head, first + key);
  };
  if (view.leading != 0)
    return {reinterpret_cast<const float*>(row(0).data), view.leading,
            view.transposed};
  for (int64_t key = 0; key < count; ++key)
    Widen(row(key), view.depth, room + key * view.depth);
  return {room, view.depth, false};
}

dnnl_status_t Attender::RunTile(const HostCall& call, const Tile& tile,
                                float* room) const {
  const int64_t depth = views_[kKey].depth;
  const int64_t width = views_[kValue].depth;
  float* const results = room + room_.results;
  float* const scores = room + room_.scores;
  for (int64_t row = 0; row < tile.rows; ++row)
    Widen(RowOf(call, kQuery, tile, row), depth, room + row * depth);
  RunningSoftmax softmax[kMostRows];
  const int64_t end = Seen(tile.first + tile.rows - 1);
  for (int64_t first = 0; first < end; first += kMostKeys) {
    const int64_t count = std::min(end - first, kMostKeys);
    const Matrix keys =
        BlockOf(call, kKey, tile, first, count, room + room_.block);
    dnnl_status_t status = dnnl_sgemm(
        'N', keys.transposed ? 'N' : 'T', tile.rows, count, depth, scale_, room,
        depth, keys.data, keys.leading, 0, scores, score_stride_);
    if (status != dnnl_success) return status;
    for (int64_t row = 0; row < tile.rows; ++row) {
      float* const own = scores + row * score_stride_;
      const int64_t seen =
          std::clamp<int64_t>(Seen(tile.first + row) - first, 0, count);
      if (views_.size() > kMask)
        ApplyMask(RowOf(call, kMask, tile, row, first), seen, own);
      softmax[row].Add(own, seen, count, results + row * width, width);
    }
    const Matrix values =
        BlockOf(call, kValue, tile, first, count, room + room_.block);
    status = dnnl_sgemm('N', values.transposed ? 'T' : 'N', tile.rows, width,
                        count, 1, scores, score_stride_, values.data,
                        values.leading, first == 0 ? 0 : 1, results, width);
    if (status != dnnl_success) return status;
  }
  for (int64_t row = 0; row < tile.rows; ++row) {
    float* const result = results + row * width;
    const float sum = softmax[row].sum;
    if (sum == 0) std::fill_n(result, width, 0.0F);
    Narrow(result, sum == 0 ? 1 : 1 / sum, width, RowOf(call, kDst, tile, row));
  }
  return dnnl_success;
}

absl::Status Attender::Run(const HostCall& call) const {
  std::atomic<int64_t> next{0};
  std::atomic<dnnl_status_t> failure{dnnl_success};
  device::RunOnTeam(call.pool, threads_, [&](int thread) {
    float* const room =
        reinterpret_cast<float*>(call.scratchpad) + thread * room_.end;
    for (int64_t item = 0; (item = next++) < matrices_ * tiles_;) {
      const int64_t matrix = item / tiles_;
      // The late queries see the most keys, so they go first.
      const int64_t first = (tiles_ - 1 - item % tiles_) * tile_rows_;
      const Tile tile = {matrix / key_heads_, matrix % key_heads_, first,
                         std::min(tile_rows_, queries_ * group_ - first)};
      if (const dnnl_status_t status = RunTile(call, tile, room);
          status != dnnl_success)
        failure = status;
    }
  });
  return failure == dnnl_success
             ? absl::OkStatus()
             : device::ToStatus(failure, "a product did not run");
}

}  // namespace

HostStep AttentionStep(const Signature& op, const Target& target) {
  const auto attender = std::make_shared<const Attender>(op, target);
  return {"attention:gemm",
          [attender](const HostCall& call) { return attender->Run(call); },
          attender->scratchpad_bytes()};
}

}  // namespace primcache::ops
