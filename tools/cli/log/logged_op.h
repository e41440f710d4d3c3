// A verbose line being turned into a signature: its tensors and attributes,
// looked up by oneDNN's names. Methods throw Unsupported.

#ifndef PRIMCACHE_CLI_LOG_LOGGED_OP_H_
#define PRIMCACHE_CLI_LOG_LOGGED_OP_H_

#include <string>
#include <string_view>
#include <vector>

#include "cli/log/problem.h"
#include "cli/log/rebuild.h"
#include "cli/log/verbose_line.h"

namespace primcache::cli {

// "src:f32:a:blocked:aBcd8b::f0", or an older spelling of that.
struct LoggedTensor {
  static LoggedTensor Parse(std::string_view text, Types types);
  TensorDesc With(const Dims& dims) const;

  std::string name;
  DataType type = DataType::kNone;
  bool chosen = false;  // By oneDNN.
  std::string tag;      // Empty if the layout is opaque.
  Dims strides;         // Empty if it is dense.
  int64_t mask = -1;    // The dims along which a matmul's bias varies.
};

class LoggedOp {
 public:
  LoggedOp(const VerboseLine& line, OpKind kind, Types types);

  std::string_view problem() const { return line_.problem; }
  Signature& signature() { return op_.signature; }

  // The `nth` tensor called `name`, or null. "data" answers to src and dst.
  const LoggedTensor* Find(std::string_view name, int nth = 0) const;
  const LoggedTensor& Get(std::string_view name, int nth = 0) const;
  void Add(Arg arg, const LoggedTensor& tensor, const Dims& dims);
  void AddIfLogged(Arg arg, std::string_view name, const Dims& dims);
  // For a tensor that the line implies but does not describe.
  void AddPlain(Arg arg, DataType type, const Dims& dims);

  // The value of "name:value" in the auxiliary field; empty if there is none.
  std::string_view Auxiliary(std::string_view name) const;

  // Applies the attributes field, which needs the tensors to be in place.
  RebuiltOp Finish();

 private:
  void AddPostOp(std::string_view text);
  void AddQuantization(std::string_view text, bool scale);

  const VerboseLine& line_;
  const Types types_;
  std::vector<LoggedTensor> tensors_;
  RebuiltOp op_;
};

Algorithm ReadAlgorithm(std::string_view name);
// Gives today's equal of a function that oneDNN has since removed or changed.
PostOpDesc ReadEltwise(std::string_view name, float alpha, float beta);
// `dims`, with 1 for each dim whose bit in `mask` is clear.
Dims Masked(Dims dims, int64_t mask);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_LOGGED_OP_H_
