#include "cli/log/rebuild.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/log/legacy.h"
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

void SetAlgorithm(LoggedOp& op) {
  op.signature().algorithm = ReadAlgorithm(op.Auxiliary("alg"));
}

float Parameter(const LoggedOp& op, std::string_view name) {
  return op.Auxiliary(name).empty() ? 0 : ReadFloat(op.Auxiliary(name));
}

// [mb, ic], and then the spatial sizes called `prefix`.
Dims Image(const NamedSizes& sizes, char prefix) {
  return sizes.Along(prefix, {sizes.Get("mb"), sizes.Get("ic")});
}

int Axis(LoggedOp& op, const Dims& dims) {
  const int64_t axis = op.signature().axis = ReadInteger(op.Auxiliary("axis"));
  if (axis < 0 || axis >= dims.size())
    throw Unsupported("the axis is out of range");
  return static_cast<int>(axis);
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

void Gemm(LoggedOp& op) {
  Matmul(op);
  for (Operand& operand : op.signature().operands) {
    const bool src = operand.arg == Arg::kSrc;
    const std::string_view given = op.Auxiliary(src ? "lda" : "ldb");
    if (given.empty() || operand.arg == Arg::kDst) continue;
    const int64_t stride = ReadInteger(given);
    operand.desc.layout = Layout::Strided(
        op.Get(src ? "src" : "wei").tag == "ba" ? Dims{1, stride}
                                                : Dims{stride, 1});
  }
}

void InnerProduct(LoggedOp& op) {
  const NamedSizes sizes(op.problem());
  AddSrcAndDst(op, Image(sizes, 'i'), {sizes.Get("mb"), sizes.Get("oc")});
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
  const auto [algorithm, alpha, beta] = ReadEltwise(
      op.Auxiliary("alg"), Parameter(op, "alpha"), Parameter(op, "beta"));
  op.signature().algorithm = algorithm;
  op.signature().alpha = alpha;
  op.signature().beta = beta;
}

void Softmax(LoggedOp& op) {
  SameShape(op);
  const std::string_view name = op.Auxiliary("alg");
  op.signature().algorithm = name == "softmax_log" || name == "logsoftmax"
                                 ? Algorithm::kLogSoftmax
                                 : Algorithm::kSoftmax;
  op.signature().axis = ReadInteger(op.Auxiliary("axis"));
}

void Resampling(LoggedOp& op) {
  const NamedSizes sizes(op.problem());
  AddSrcAndDst(op, Image(sizes, 'i'), Image(sizes, 'o'));
  SetAlgorithm(op);
}

void Pooling(LoggedOp& op) {
  Resampling(op);
  const NamedSizes sizes(op.problem());
  op.signature().kernel = sizes.Along('k');
  sizes.SetWindow(op.signature());
}

// The flags are G for given statistics, C for a scale, H for a shift, S for
// both, R for a ReLU, A for an added tensor and M for RMS.
void Normalization(LoggedOp& op, const Dims& src, int64_t channels,
                   const Dims& statistics) {
  const auto has = [&](std::string_view letters) {
    return op.Auxiliary("flags").find_first_of(letters) !=
           std::string_view::npos;
  };
  if (has("A")) throw Unsupported("a fused add");
  AddSrcAndDst(op, src, src);
  if (has("CS")) op.AddPlain(Arg::kScale, DataType::kF32, {channels});
  if (has("HS")) op.AddPlain(Arg::kShift, DataType::kF32, {channels});
  if (has("G")) {
    op.AddPlain(Arg::kMean, DataType::kF32, statistics);
    op.AddPlain(Arg::kVariance, DataType::kF32, statistics);
  }
  if (has("R")) op.signature().post_ops.push_back({Algorithm::kRelu});
  if (has("M")) op.signature().algorithm = Algorithm::kRmsNorm;
  op.signature().epsilon = 1e-5F;
}

void BatchNormalization(LoggedOp& op) {
  const Dims src = Image(NamedSizes(op.problem()), 'i');
  Normalization(op, src, src[1], {src[1]});
}

void LayerNormalization(LoggedOp& op) {
  const Dims src = Shapes(op, 1)[0];
  Normalization(op, src, src[src.size() - 1],
                std::span(src.begin(), src.end() - 1));
}

void GroupNormalization(LoggedOp& op) {
  const NamedSizes sizes(op.problem());
  op.signature().groups = sizes.Get("g");
  Normalization(op, Image(sizes, 'i'), sizes.Get("ic"),
                {sizes.Get("mb"), sizes.Get("g")});
}

void Binary(LoggedOp& op) {
  const std::vector<Dims> shapes = Shapes(op, 2);
  Dims dst = shapes[0];
  for (int i = 0; i < std::min(dst.size(), shapes[1].size()); ++i) {
    if (dst[i] == 1) dst[i] = shapes[1][i];
  }
  SetAlgorithm(op);
  AddSrcAndDst(op, shapes[0], dst);
  op.Add(Arg::kSrc, op.Get("src", 1), shapes[1]);
}

void Sum(LoggedOp& op) {
  SameShape(op);
  for (int i = 1; const LoggedTensor* src = op.Find("src", i); ++i)
    op.Add(Arg::kSrc, *src, Shapes(op, 1)[0]);
}

void Concat(LoggedOp& op) {
  // Before 3.0 the shape of dst follows, after a space.
  const std::vector<Dims> shapes =
      ReadShapes(op.problem().substr(0, op.problem().find(' ')));
  const int axis = Axis(op, shapes[0]);
  Dims dst = shapes[0];
  dst[axis] = 0;
  for (int i = 0; i < std::ssize(shapes); ++i) {
    if (shapes[i].size() != dst.size()) throw Unsupported("the ranks differ");
    op.Add(Arg::kSrc, op.Get("src", i), shapes[i]);
    dst[axis] += std::clamp<int64_t>(shapes[i][axis], 0, int64_t{1} << 32);
  }
  op.Add(Arg::kDst, op.Get("dst"), dst);
}

void Reduction(LoggedOp& op) {
  const std::vector<Dims> shapes = Shapes(op, 2);
  AddSrcAndDst(op, shapes[0], shapes[1]);
  SetAlgorithm(op);
  op.signature().alpha = Parameter(op, "p");
  op.signature().epsilon = Parameter(op, "eps");
}

void Prelu(LoggedOp& op) {
  SameShape(op);
  op.Add(Arg::kWeights, op.Get("wei"), Shapes(op, 2)[1]);
}

void Lrn(LoggedOp& op) {
  const size_t beta = op.problem().find("beta");
  if (beta == std::string_view::npos)
    throw Unsupported("the problem has no beta");
  const NamedSizes sizes(op.problem().substr(0, beta));
  AddSrcAndDst(op, Image(sizes, 'i'), Image(sizes, 'i'));
  SetAlgorithm(op);
  op.signature().kernel = {sizes.Get("ls")};
  op.signature().alpha = 1e-4F;
  op.signature().beta = ReadFloat(op.problem().substr(beta + 4));
  op.signature().epsilon = 1;
}

void Shuffle(LoggedOp& op) {
  SameShape(op);
  const Dims dims = Shapes(op, 1)[0];
  op.signature().groups =
      dims[Axis(op, dims)] /
      std::max<int64_t>(ReadInteger(op.Auxiliary("group")), 1);
}

void Rnn(LoggedOp& op) {
  Signature& rnn = op.signature();
  SetAlgorithm(op);
  const std::optional<Direction> direction =
      FromName<Direction>(op.Auxiliary("direction"));
  if (!direction) throw Unsupported("its direction");
  rnn.direction = *direction;
  if (rnn.algorithm == Algorithm::kVanillaRnn)
    rnn.activation = ReadAlgorithm(op.Auxiliary("activation"));
  const NamedSizes sizes(op.problem());
  const bool lstm = rnn.algorithm == Algorithm::kLstm;
  const int64_t layers = sizes.Get("l");
  const int64_t ways = *direction >= Direction::kBothConcatenated ? 2 : 1;
  const int64_t gates = rnn.algorithm == Algorithm::kVanillaRnn ? 1
                        : lstm                                  ? 4
                                                                : 3;
  const int64_t batch = sizes.Get("mb");
  const int64_t hidden = sizes.Get("dhc");
  const int64_t output = sizes.Get("dic", hidden);
  op.Add(Arg::kSrc, op.Get("src_layer"),
         {sizes.Get("t"), batch, sizes.Get("slc")});
  op.Add(Arg::kDst, op.Get("dst_layer"),
         {sizes.Get("t"), batch,
          output * (*direction == Direction::kBothConcatenated ? 2 : 1)});
  op.Add(Arg::kWeights, op.Get("wei_layer"),
         {layers, ways, sizes.Get("slc"), gates, hidden});
  op.Add(Arg::kWeightsState, op.Get("wei_iter"),
         {layers, ways, sizes.Get("sic"), gates, hidden});
  op.AddIfLogged(Arg::kWeightsPeephole, "wei_peephole",
                 {layers, ways, 3, hidden});
  op.AddIfLogged(Arg::kWeightsProjection, "wei_proj",
                 {layers, ways, hidden, output});
  op.AddIfLogged(
      Arg::kBias, "bias",
      {layers, ways,
       rnn.algorithm == Algorithm::kGruLinearBeforeReset ? 4 : gates, hidden});
  op.AddIfLogged(Arg::kSrcState, "src_iter",
                 {layers, ways, batch, sizes.Get("sic")});
  op.AddIfLogged(Arg::kDstState, "dst_iter", {layers, ways, batch, output});
  // The line does not list an LSTM's cell states.
  if (!lstm) return;
  op.AddIfLogged(Arg::kSrcCell, "src_iter", {layers, ways, batch, hidden});
  op.AddIfLogged(Arg::kDstCell, "dst_iter", {layers, ways, batch, hidden});
}

struct Reader {
  std::string_view logged_kind;
  OpKind kind;
  void (*read)(LoggedOp&);
};

constexpr Reader kReaders[] = {
    {"batch_normalization", OpKind::kBatchNormalization, BatchNormalization},
    {"binary", OpKind::kBinary, Binary},
    {"concat", OpKind::kConcat, Concat},
    {"convolution", OpKind::kConvolution, Convolution},
    {"deconvolution", OpKind::kDeconvolution, Convolution},
    {"eltwise", OpKind::kEltwise, Eltwise},
    {"gemm_api", OpKind::kMatmul, Gemm},
    {"group_normalization", OpKind::kGroupNormalization, GroupNormalization},
    {"inner_product", OpKind::kInnerProduct, InnerProduct},
    {"layer_normalization", OpKind::kLayerNormalization, LayerNormalization},
    {"logsoftmax", OpKind::kSoftmax, Softmax},
    {"lrn", OpKind::kLrn, Lrn},
    {"matmul", OpKind::kMatmul, Matmul},
    {"pooling", OpKind::kPooling, Pooling},
    {"pooling_v2", OpKind::kPooling, Pooling},
    {"prelu", OpKind::kPrelu, Prelu},
    {"reduction", OpKind::kReduction, Reduction},
    {"reorder", OpKind::kReorder, SameShape},
    {"resampling", OpKind::kResampling, Resampling},
    {"rnn", OpKind::kRnn, Rnn},
    {"shuffle", OpKind::kShuffle, Shuffle},
    {"softmax", OpKind::kSoftmax, Softmax},
    {"softmax_v2", OpKind::kSoftmax, Softmax},
    {"sum", OpKind::kSum, Sum},
};

}  // namespace

absl::StatusOr<RebuiltOp> Rebuild(const VerboseLine& line, Types types) {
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
    const ModernLine modern(line);
    LoggedOp op(modern, reader->kind, types);
    reader->read(op);
    return op.Finish();
  } catch (const Unsupported& reason) {
    return absl::UnimplementedError(
        absl::StrCat(line.kind, ": cannot rebuild: ", reason.what()));
  }
}

}  // namespace primcache::cli
