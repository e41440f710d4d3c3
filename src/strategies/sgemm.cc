#include "strategies/sgemm.h"

#include <algorithm>

#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::strategies {
namespace {

using kernels::Block;

// The step between its dense lines, or 0 if they are not its rows.
int64_t StepByRows(const Block& matrix, int64_t rows, int64_t columns) {
  if (columns > 1 && matrix.column_step != 1) return 0;
  return rows == 1 ? columns : matrix.row_step >= columns ? matrix.row_step : 0;
}

// How GEMM takes it: whether it is transposed, and its leading dim.
std::pair<char, int64_t> FormOf(Block matrix, int64_t rows, int64_t columns) {
  if (const int64_t step = StepByRows(matrix, rows, columns))
    return {'N', step};
  std::swap(matrix.row_step, matrix.column_step);
  return {'T', StepByRows(matrix, columns, rows)};
}

}  // namespace

bool SuitsGemm(const Block& matrix, int64_t rows, int64_t columns) {
  return matrix.type == DataType::kF32 && matrix.run == 1 &&
         FormOf(matrix, rows, columns).second != 0;
}

void Gemm(const Block& a, const Block& b, const Block& c, int64_t m, int64_t n,
          int64_t k, bool adds) {
  const auto [a_form, a_step] = FormOf(a, m, k);
  const auto [b_form, b_step] = FormOf(b, k, n);
  dnnl::error::wrap_c_api(
      dnnl_sgemm(a_form, b_form, m, n, k, 1, a.floats(), a_step, b.floats(),
                 b_step, adds ? 1 : 0, c.floats(), std::max(c.row_step, n)),
      "a product did not run");
}

}  // namespace primcache::strategies
