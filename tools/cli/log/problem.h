// The two ways in which oneDNN and benchdnn write an op's sizes.
// Both throw Unsupported on text that they cannot read.

#ifndef PRIMCACHE_CLI_LOG_PROBLEM_H_
#define PRIMCACHE_CLI_LOG_PROBLEM_H_

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "primcache/signature.h"

namespace primcache::cli {

// Why an op cannot be rebuilt. Caught at the boundary of each reader.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

int64_t ReadInteger(std::string_view text);
float ReadFloat(std::string_view text);

// "16x384:384x64" as a list of shapes.
std::vector<Dims> ReadShapes(std::string_view text);

// The dims of the product of `src` and `weights`.
Dims MatmulResult(const Dims& src, const Dims& weights);

// "mb1_ic3oc64_ih128oh64kh7sh2dh0ph3" as named sizes.
class NamedSizes {
 public:
  explicit NamedSizes(std::string_view text);

  bool Has(std::string_view name) const { return sizes_.contains(name); }
  int64_t Get(std::string_view name) const;
  int64_t Get(std::string_view name, int64_t otherwise) const;
  void Set(const std::string& name, int64_t value) { sizes_[name] = value; }
  const auto& all() const { return sizes_; }

  // Of "d", "h" and "w", those that have an input size.
  std::string Axes() const;
  // `head`, then the size called `prefix` along each axis.
  Dims Along(char prefix, Dims head = {}) const;

  // Sets the strides, dilations and padding. The text leaves out the padding at
  // the end, so this takes one that gives the output size.
  void SetWindow(Signature& op) const;
  // The dims of src, weights and dst, for a convolution or deconvolution.
  std::vector<Dims> ConvolutionShapes() const;

 private:
  std::map<std::string, int64_t, std::less<>> sizes_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_PROBLEM_H_
