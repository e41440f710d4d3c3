#include "kernels/rows.h"

#include <algorithm>
#include <cmath>

// clang-format off
#include "kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows.cc"
#include "hwy/foreach_target.h"
#include "kernels/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace primcache::kernels::HWY_NAMESPACE {
namespace {

const auto kAdd = [](Vector a, Vector b) HWY_ATTR { return a + b; };

template <typename Visit>
HWY_INLINE void WithFold(Algorithm fold, Visit visit) {
  if (fold == Algorithm::kAdd) return visit(kAdd);
  if (fold == Algorithm::kMax)
    return visit([](Vector a, Vector b) HWY_ATTR { return Greater(a, b); });
  if (fold == Algorithm::kMin)
    return visit([](Vector a, Vector b) HWY_ATTR { return Lesser(a, b); });
  visit([](Vector a, Vector b) HWY_ATTR { return a * b; });
}

// Folds term(each vector of a row) in four chains, so that no step waits for
// the one before.
template <typename Fold, typename Term>
HWY_INLINE Vector FoldLanes(const float* from, int64_t count, float identity,
                            Fold fold, Term term) {
  Vector folds[4] = {All(identity), All(identity), All(identity),
                     All(identity)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    HWY_UNROLL(4)
    for (int j = 0; j < 4; ++j)
      folds[j] = fold(folds[j], term(Read(from + i + j * kLanes)));
  }
  for (; i + kLanes <= count; i += kLanes)
    folds[0] = fold(folds[0], term(Read(from + i)));
  if (i < count) {
    folds[1] = fold(
        folds[1], hn::IfThenElse(hn::FirstN(kFloats, count - i),
                                 term(hn::LoadN(kFloats, from + i, count - i)),
                                 All(identity)));
  }
  return fold(fold(folds[0], folds[1]), fold(folds[2], folds[3]));
}

const auto kItself = [](Vector x) HWY_ATTR { return x; };

template <typename Term>
HWY_INLINE float SumOf(const float* from, int64_t count, Term term) {
  return hn::ReduceSum(kFloats, FoldLanes(from, count, 0, kAdd, term));
}

// It may miss a NaN, which the caller's sum of exponentials then shows.
HWY_INLINE float GreatestOf(const float* from, int64_t count) {
  return hn::ReduceMax(
      kFloats,
      FoldLanes(
          from, count, -INFINITY,
          [](Vector a, Vector b) HWY_ATTR { return hn::Max(a, b); }, kItself));
}

// Writes function(read) over a row of any length. read(row) gives that row's
// vector at the same place.
template <typename Function>
HWY_INLINE void Produce(float* to, int64_t count, Function function) {
  if (count < kLanes) {
    return hn::StoreN(function([=](const float* row) HWY_ATTR {
                        return hn::LoadN(kFloats, row, count);
                      }),
                      kFloats, to, count);
  }
  Fill(to, count, [=](int64_t i) HWY_ATTR {
    return function([=](const float* row) HWY_ATTR { return Read(row + i); });
  });
}

void Scale(float* row, int64_t count, float factor) {
  Produce(row, count,
          [=](auto read) HWY_ATTR { return read(row) * All(factor); });
}

// Returns their sum.
float Exponentiate(const float* from, float most, int64_t count, float* to) {
  Produce(to, count,
          [=](auto read) HWY_ATTR { return Exp(read(from) - All(most)); });
  return SumOf(to, count, kItself);
}

}  // namespace

void FoldColumns(Algorithm algorithm, const float* from, int64_t row_step,
                 int64_t rows, int64_t columns, float* to) {
  WithFold(algorithm, [=](auto fold) HWY_ATTR {
    // A few rows at a time, which also keeps a long sum's error small.
    for (int64_t top = 0; top < rows; top += 8) {
      const float* const first = from + top * row_step;
      const int64_t height = std::min<int64_t>(8, rows - top);
      Produce(to, columns, [=](auto read) HWY_ATTR {
        Vector part = read(first);
        for (int64_t row = 1; row < height; ++row)
          part = fold(part, read(first + row * row_step));
        return fold(read(to), part);
      });
    }
  });
}

void FoldRow(Algorithm algorithm, const float* from, int64_t count, float* to) {
  if (algorithm == Algorithm::kAdd) {
    *to += SumOf(from, count, kItself);
    return;
  }
  WithFold(algorithm, [=](auto fold) HWY_ATTR {
    float lanes[kLanes];
    Write(FoldLanes(from, count, IdentityOf(algorithm), fold, kItself), lanes);
    Vector result = All(*to);
    for (float lane : lanes) result = fold(result, All(lane));
    *to = hn::GetLane(result);
  });
}

void Softmax(const float* from, int64_t count, bool log, float* to) {
  const float most = GreatestOf(from, count);
  if (!log) return Scale(to, count, 1 / Exponentiate(from, most, count, to));
  const float total = std::log(SumOf(
      from, count, [=](Vector x) HWY_ATTR { return Exp(x - All(most)); }));
  Produce(to, count, [=](auto read) HWY_ATTR {
    return read(from) - All(most) - All(total);
  });
}

void Normalize(const float* from, int64_t count, bool rms, float epsilon,
               const float* scale, const float* shift, float* to) {
  const auto size = static_cast<float>(count);
  const float mean = rms ? 0 : SumOf(from, count, kItself) / size;
  const float squares = SumOf(from, count, [=](Vector x) HWY_ATTR {
    return (x - All(mean)) * (x - All(mean));
  });
  const float factor = 1 / std::sqrt(squares / size + epsilon);
  Produce(to, count, [=](auto read) HWY_ATTR {
    Vector y = (read(from) - All(mean)) * All(factor);
    if (scale != nullptr) y = y * read(scale);
    return shift != nullptr ? y + read(shift) : y;
  });
}

void AddScores(RunningSoftmax& state, float* scores, float scale,
               const float* mask, bool boolean, int64_t count, int64_t width,
               float* result, int64_t depth) {
  const int64_t padded = (count + kLanes - 1) / kLanes * kLanes;
  const Vector hidden = All(-INFINITY);
  Vector most = hidden;
  for (int64_t i = 0; i < padded; i += kLanes) {
    Vector score = Read(scores + i) * All(scale);
    if (mask != nullptr) {
      const Vector term = Read(mask + i);
      score = boolean ? hn::IfThenElse(term == All(0), hidden, score)
                      : hn::IfThenElse(term == hidden, hidden, score + term);
    }
    if (i + kLanes > count)
      score = hn::IfThenElse(hn::FirstN(kFloats, count - i), score, hidden);
    most = hn::Max(most, score);
    Write(score, scores + i);
  }
  if (padded < width) std::fill(scores + padded, scores + width, 0.0F);
  const float before = state.most;
  state.most = std::max(before, hn::ReduceMax(kFloats, most));
  if (state.most != before && before != -INFINITY) {
    const float factor = std::exp(before - state.most);
    state.sum *= factor;
    Scale(result, depth, factor);
  }
  state.sum += Exponentiate(scores, state.most == -INFINITY ? 0 : state.most,
                            padded, scores);
}

bool AreFinite(const float* values, int64_t count) {
  return SumOf(values, count, [](Vector x) HWY_ATTR { return x * All(0); }) ==
         0;
}

}  // namespace primcache::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primcache::kernels {

float IdentityOf(Algorithm fold) {
  if (fold == Algorithm::kMax) return -INFINITY;
  if (fold == Algorithm::kMin) return INFINITY;
  return fold == Algorithm::kMul ? 1 : 0;
}

void FoldColumns(Algorithm fold, const float* from, int64_t row_step,
                 int64_t rows, int64_t columns, float* to) {
  PRIMCACHE_VECTORIZED(FoldColumns)(fold, from, row_step, rows, columns, to);
}

void FoldRow(Algorithm fold, const float* from, int64_t count, float* to) {
  PRIMCACHE_VECTORIZED(FoldRow)(fold, from, count, to);
}

void Softmax(const float* from, int64_t count, bool log, float* to) {
  PRIMCACHE_VECTORIZED(Softmax)(from, count, log, to);
}

void Normalize(const float* from, int64_t count, bool rms, float epsilon,
               const float* scale, const float* shift, float* to) {
  PRIMCACHE_VECTORIZED(Normalize)(from, count, rms, epsilon, scale, shift, to);
}

void RunningSoftmax::Add(float* scores, float scale, const float* mask,
                         bool boolean, int64_t count, int64_t width,
                         float* result, int64_t depth) {
  PRIMCACHE_VECTORIZED(AddScores)(*this, scores, scale, mask, boolean, count,
                                  width, result, depth);
}

bool AreFinite(const float* values, int64_t count) {
  return PRIMCACHE_VECTORIZED(AreFinite)(values, count);
}

}  // namespace primcache::kernels
#endif
