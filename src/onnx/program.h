// The steps of one group. Any number of threads may run it at once.

#ifndef PRIMCACHE_ONNX_PROGRAM_H_
#define PRIMCACHE_ONNX_PROGRAM_H_

#include <vector>

#include "onnx/mapping.h"

namespace primcache::onnx {

class Program {
 public:
  // It copies the constants that it needs.
  Program(const Graph& graph, Layers& layers);

  // A place for each of the graph's values, with the constants filled in.
  std::vector<Array> NewValues() const { return constants_; }
  void Run(Context& context, std::vector<Array> values, Buffers& buffers) const;

 private:
  std::vector<Step> steps_;
  std::vector<Array> constants_;
};

}  // namespace primcache::onnx

#endif  // PRIMCACHE_ONNX_PROGRAM_H_
