#include "cli/log/rebuild.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/log/logged_op.h"

namespace primcache::cli {
namespace {

void AddSrcAndDst(LoggedOp& op, const Dims& src, const Dims& dst) {
  op.Add(Arg::kSrc, op.Get("src"), src);
  op.Add(Arg::kDst, op.Get("dst"), dst);
}

std::vector<Dims> Shapes(const LoggedOp& op, size_t least) {
  std::vector<Dims> shapes = ReadShapes(op.problem());
  if (shapes.size() < least) throw Unsupported("the problem lacks a shape");
  return shapes;
}

void SameShape(LoggedOp& op) {
  const Dims dims = Shapes(op, 1)[0];
  AddSrcAndDst(op, dims, dims);
}

void Matmul(LoggedOp& op) {
  const std::vector<Dims> shapes = Shapes(op, 2);
  const Dims dst = MatmulResult(shapes[0], shapes[1]);
  AddSrcAndDst(op, shapes[0], dst);
  op.Add(Arg::kWeights, op.Get("wei"), shapes[1]);
  if (const LoggedTensor* bias = op.Find("bia")) {
    op.Add(Arg::kBias, *bias, Masked(dst, bias->mask));
  }
}

void InnerProduct(LoggedOp& op) {
  const NamedSizes sizes(op.problem());
  AddSrcAndDst(op, sizes.Along('i', {sizes.Get("mb"), sizes.Get("ic")}),
               {sizes.Get("mb"), sizes.Get("oc")});
  op.Add(Arg::kWeights, op.Get("wei"),
         sizes.Along('i', {sizes.Get("oc"), sizes.Get("ic")}));
  op.AddIfLogged(Arg::kBias, "bia", {sizes.Get("oc")});
}

void Convolution(LoggedOp& op) {
  const NamedSizes sizes(op.problem());
  std::vector<Dims> shapes = sizes.ConvolutionShapes();
  // One group may or may not have a dim of its own; the tag says which.
  const std::string& tag = op.Get("wei").tag;
  if (std::ranges::find_if(tag, absl::ascii_isdigit) - tag.begin() >
      shapes[1].size()) {
    shapes[1] = sizes.Along('k', {1, sizes.Get("oc"), sizes.Get("ic")});
  }
  AddSrcAndDst(op, shapes[0], shapes[2]);
  op.Add(Arg::kWeights, op.Get("wei"), shapes[1]);
  op.AddIfLogged(Arg::kBias, "bia", {sizes.Get("oc")});
  op.signature().groups = sizes.Get("g", 1);
  sizes.SetWindow(op.signature());
}

void Eltwise(LoggedOp& op) {
  SameShape(op);
  const auto parameter = [&](std::string_view name) {
    return op.Auxiliary(name).empty() ? 0 : ReadFloat(op.Auxiliary(name));
  };
  op.signature().algorithm = ReadAlgorithm(op.Auxiliary("alg"));
  op.signature().alpha = parameter("alpha");
  op.signature().beta = parameter("beta");
}

void Softmax(LoggedOp& op) {
  SameShape(op);
  const std::string_view name = op.Auxiliary("alg");
  op.signature().algorithm = name == "softmax_log" || name == "logsoftmax"
                                 ? Algorithm::kLogSoftmax
                                 : Algorithm::kSoftmax;
  op.signature().axis = ReadInteger(op.Auxiliary("axis"));
}

struct Reader {
  std::string_view logged_kind;
  OpKind kind;
  void (*read)(LoggedOp&);
};

constexpr Reader kReaders[] = {
    {"convolution", OpKind::kConvolution, Convolution},
    {"eltwise", OpKind::kEltwise, Eltwise},
    {"gemm_api", OpKind::kMatmul, Matmul},
    {"inner_product", OpKind::kInnerProduct, InnerProduct},
    {"logsoftmax", OpKind::kSoftmax, Softmax},
    {"matmul", OpKind::kMatmul, Matmul},
    {"reorder", OpKind::kReorder, SameShape},
    {"softmax", OpKind::kSoftmax, Softmax},
    {"softmax_v2", OpKind::kSoftmax, Softmax},
};

}  // namespace

absl::StatusOr<RebuiltOp> Rebuild(const VerboseLine& line) {
  if (line.propagation.starts_with("backward")) {
    return absl::UnimplementedError(
        "backward pass: only forward ops are typed");
  }
  const Reader* reader =
      std::ranges::find(kReaders, line.kind, &Reader::logged_kind);
  if (reader == std::end(kReaders)) {
    return absl::UnimplementedError(absl::StrCat(line.kind, ": no typed op"));
  }
  try {
    LoggedOp op(line, reader->kind);
    reader->read(op);
    return op.Finish();
  } catch (const Unsupported& reason) {
    return absl::UnimplementedError(
        absl::StrCat(line.kind, ": cannot rebuild: ", reason.what()));
  }
}

}  // namespace primcache::cli
