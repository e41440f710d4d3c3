// Workloads from the problem lists of oneDNN's benchdnn.

#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "cli/log/problem.h"
#include "cli/log/text_file.h"
#include "cli/replay/workload.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

Operand Open(Arg arg, const Dims& dims) {
  return {arg, {DataType::kF32, dims, Layout::Any()}};
}

// A problem may give one spatial axis for all, and leave out the stride and
// either the padding or the output size.
void FillDefaults(NamedSizes& sizes) {
  const std::string given = sizes.Axes();
  if (given.empty() || given == "dh" || given == "dw")
    throw Unsupported("spatial sizes are missing");
  for (char axis : given) {
    const auto name = [&](char prefix) { return std::string{prefix, axis}; };
    const int64_t stride = sizes.Get(name('s'), 1);
    const int64_t gaps = sizes.Get(name('d'), 0);
    if (stride < 1) throw Unsupported("a stride is not positive");
    const int64_t room =
        sizes.Get(name('i')) - ((sizes.Get(name('k')) - 1) * (gaps + 1) + 1);
    const int64_t output =
        sizes.Get(name('o'), (room + 2 * sizes.Get(name('p'), 0)) / stride + 1);
    if (output < 1 || output > std::numeric_limits<int>::max())
      throw Unsupported("there is no such output size");
    const std::pair<char, int64_t> values[] = {
        {'i', sizes.Get(name('i'))},
        {'k', sizes.Get(name('k'))},
        {'s', stride},
        {'d', gaps},
        {'o', output},
        {'p', sizes.Get(name('p'), sizes.Has(name('o'))
                                       ? ((output - 1) * stride - room) / 2
                                       : 0)}};
    const std::string_view all = "dhw";
    for (char copy : given.size() == 1 ? all.substr(all.find(axis))
                                       : all.substr(all.find(axis), 1)) {
      for (const auto& [prefix, value] : values)
        sizes.Set({prefix, copy}, value);
    }
  }
}

Signature Convolution(std::string_view text, std::optional<int64_t> batch) {
  NamedSizes sizes(text);
  for (const auto& [name, value] : sizes.all()) {
    const bool spatial =
        name.size() == 2 &&
        std::string_view("ioksdp").find(name[0]) != std::string::npos &&
        std::string_view("dhw").find(name[1]) != std::string::npos;
    if (!spatial && name != "g" && name != "mb" && name != "ic" &&
        name != "oc") {
      throw Unsupported("a size has an unknown name");
    }
  }
  FillDefaults(sizes);
  sizes.Set("mb", batch.value_or(sizes.Get("mb", 2)));
  const std::vector<Dims> shapes = sizes.ConvolutionShapes();
  Signature op = {
      .kind = OpKind::kConvolution,
      .operands = {Open(Arg::kSrc, shapes[0]), Open(Arg::kWeights, shapes[1]),
                   Open(Arg::kBias, {sizes.Get("oc")}),
                   Open(Arg::kDst, shapes[2])},
      .groups = sizes.Get("g", 1)};
  sizes.SetWindow(op);
  return op;
}

Signature Matmul(std::string_view text, std::optional<int64_t> batch) {
  std::vector<Dims> shapes = ReadShapes(absl::StripSuffix(text, "_"));
  if (shapes.size() < 2) throw Unsupported("the weights are missing");
  Dims dst = MatmulResult(shapes[0], shapes[1]);
  if (batch && dst.size() > 2) {
    // One that is broadcast stays so.
    for (Dims& dims : shapes) dims[0] = dims[0] == dst[0] ? *batch : dims[0];
    dst[0] = *batch;
  }
  return {OpKind::kMatmul,
          {Open(Arg::kSrc, shapes[0]), Open(Arg::kWeights, shapes[1]),
           Open(Arg::kDst, dst)}};
}

absl::StatusOr<RebuiltOp> ReadProblem(std::string_view text, OpKind kind,
                                      std::optional<int64_t> batch) {
  try {
    // The name starts at the first n, a letter that no size uses.
    text = text.substr(0, text.find('n'));
    return RebuiltOp{kind == OpKind::kMatmul ? Matmul(text, batch)
                                             : Convolution(text, batch),
                     {}};
  } catch (const Unsupported& reason) {
    return absl::InvalidArgumentError(
        absl::StrCat("not a ", Name(kind), " problem: ", reason.what()));
  }
}

// The problems on a line, which a comment may end. A quoted name can hold
// spaces.
std::vector<std::string> Problems(std::string_view line) {
  std::vector<std::string> problems(1);
  bool quoted = false;
  bool comment = false;
  for (char c : line) {
    // Some files end their lines with a carriage return alone.
    if (c == '\r') quoted = comment = false;
    quoted ^= c == '"';
    comment |= c == '#' && !quoted;
    if (quoted || comment || c == '"') continue;
    absl::ascii_isspace(c) ? problems.push_back("")
                           : problems.back().push_back(c);
  }
  std::erase(problems, "");
  return problems;
}

struct ListReader {
  // Returns how many problems it has, with those of the lists that it includes.
  absl::StatusOr<size_t> Read(const std::string& path, int depth) {
    if (depth > kMaxListDepth || ++lists > kMaxLists) {
      return absl::InvalidArgumentError(absl::StrCat(
          "at ", path, ", --batch goes past the limit of ", kMaxListDepth,
          " levels or of ", kMaxLists, " lists; does a list include itself?"));
    }
    size_t readable = 0;
    absl::Status included;
    RETURN_IF_ERROR(TextFile(path).ForEachLine([&](std::string_view line,
                                                   size_t number) {
      for (const std::string& word : Problems(line)) {
        std::string_view text = word;
        if (!included.ok()) return;
        if (absl::ConsumePrefix(&text, "--batch=")) {
          const absl::StatusOr<size_t> more = Include(path, text, depth);
          included = more.status();
          readable += more.value_or(0);
          continue;
        }
        absl::StatusOr<RebuiltOp> op =
            text.starts_with("--")
                ? absl::UnimplementedError(
                      "a benchdnn option, which is not applied")
                : ReadProblem(text, kind, batch);
        builder.Add(text, [&](Types) { return op; });
        readable += op.ok() ? 1 : 0;
        if (op.ok() || !first_failure.empty()) continue;
        first_failure = absl::StrCat("line ", number, " of ", DisplayName(path),
                                     " is ", op.status().message());
      }
    }));
    RETURN_IF_ERROR(included);
    return readable;
  }

  // As benchdnn does, it looks beside the list and then in the current folder.
  absl::StatusOr<size_t> Include(const std::string& from, std::string_view name,
                                 int depth) {
    for (const std::filesystem::path& folder :
         {std::filesystem::path(from).parent_path(), {"."}}) {
      if (std::error_code ignored; is_regular_file(folder / name, ignored))
        return Read(folder / name, depth + 1);
    }
    return absl::NotFoundError(absl::StrCat(DisplayName(from),
                                            " has --batch=", name,
                                            ", and there is no such file"));
  }

  WorkloadBuilder builder;
  OpKind kind;
  std::optional<int64_t> batch;
  int lists = 0;
  std::string first_failure = {};
};

}  // namespace

absl::StatusOr<Workload> LoadProblemLists(Context& context,
                                          std::span<const std::string> paths,
                                          OpKind kind,
                                          std::optional<int64_t> batch) {
  ListReader reader = {WorkloadBuilder(context), kind, batch};
  std::vector<std::string> warnings;
  for (const std::string& path : paths) {
    size_t readable = 0;
    reader.lists = 0;
    ASSIGN_OR_RETURN(readable, reader.Read(path, 0));
    const std::string failure = std::exchange(reader.first_failure, "");
    if (readable == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(DisplayName(path), " has no benchdnn ", Name(kind),
                       " problems", failure.empty() ? "" : "; ", failure));
    }
    if (!failure.empty()) warnings.push_back(failure);
  }
  Workload workload = reader.builder.Take();
  workload.damage.warnings = std::move(warnings);
  return workload;
}

}  // namespace primcache::cli
