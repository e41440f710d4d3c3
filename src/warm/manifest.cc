#include "primcache/manifest.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <limits>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "device/guard.h"
#include "ops/check.h"
#include "signature/errors.h"

namespace primcache {
namespace {

constexpr std::string_view kHeader = "primcache-manifest";
constexpr uint64_t kFormatVersion = 1;
constexpr size_t kMaxBytes = size_t{64} << 20;
constexpr size_t kMaxLineBytes = size_t{1} << 20;
constexpr uint64_t kMaxOps = 1 << 17;

// Reads a line at a time. Files that were joined end to end read as one.
class Parser {
 public:
  absl::Status Read(std::string_view line) {
    line = absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xef\xbb\xbf"));
    if (line.empty() || line.starts_with('#')) return absl::OkStatus();
    if (line.size() > kMaxLineBytes) return Invalid("it is longer than 1 MiB");
    const size_t gap = std::min(line.find_first_of(" \t"), line.size());
    const std::string_view first = line.substr(0, gap);
    const std::string_view rest =
        absl::StripLeadingAsciiWhitespace(line.substr(gap));
    if (!open_) return Open(first, rest);
    if (line == "end") return open_ = false, absl::OkStatus();
    uint64_t uses = 0;
    if (!absl::SimpleAtoi(first, &uses))
      return Invalid("it does not start with a count of uses");
    ASSIGN_OR_RETURN(const Signature signature, ParseSignature(rest));
    manifest_.Add(signature, uses);
    if (manifest_.size() > kMaxOps)
      return Invalid("there are more than ", kMaxOps, " ops");
    return absl::OkStatus();
  }

  absl::StatusOr<Manifest> Finish() {
    if (!opened_) return Invalid("it is empty, and so not a manifest");
    if (open_)
      return absl::DataLossError(
          "it is cut short: its last line must be \"end\"");
    return std::move(manifest_);
  }

 private:
  absl::Status Open(std::string_view header, std::string_view number) {
    if (header.starts_with("\xff\xfe") || header.starts_with("\xfe\xff"))
      return Invalid("it is UTF-16; save it as UTF-8");
    uint64_t version = 0;
    if (header != kHeader || !absl::SimpleAtoi(number, &version) ||
        version == 0)
      return Invalid("a manifest starts with \"", kHeader, " ", kFormatVersion,
                     "\"");
    if (version > kFormatVersion) {
      return absl::FailedPreconditionError(absl::StrCat(
          "version ", version,
          " needs a newer primcache; this one reads up to ", kFormatVersion));
    }
    open_ = opened_ = true;
    return absl::OkStatus();
  }

  Manifest manifest_;
  bool open_ = false;
  bool opened_ = false;
};

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      std::fopen(path.c_str(), "re"), std::fclose);
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot open it");
  std::string text;
  std::vector<char> chunk(1 << 16);
  while (text.size() <= kMaxBytes && std::feof(file.get()) == 0) {
    text.append(chunk.data(),
                std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get()) != 0)
      return absl::ErrnoToStatus(errno, "cannot read it");
  }
  return text;
}

}  // namespace

absl::StatusOr<Manifest> Manifest::Parse(std::string_view text) {
  return device::Guard([&]() -> absl::StatusOr<Manifest> {
    if (text.size() > kMaxBytes) return Invalid("it is larger than 64 MiB");
    Parser parser;
    size_t number = 0;
    const char end_of_line =
        text.find('\n') == std::string_view::npos ? '\r' : '\n';
    for (std::string_view line : absl::StrSplit(text, end_of_line)) {
      ++number;
      if (const absl::Status status = parser.Read(line); !status.ok())
        return About(absl::StrCat("line ", number), status);
    }
    return parser.Finish();
  });
}

absl::StatusOr<Manifest> Manifest::Load(const std::string& path) {
  absl::StatusOr<Manifest> manifest =
      device::Guard([&]() -> absl::StatusOr<Manifest> {
        ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
        return Parse(text);
      });
  if (manifest.ok()) return manifest;
  return About("manifest " + path, manifest.status());
}

void Manifest::Add(const Signature& signature, uint64_t uses) {
  // One spelling for each op. One that is not valid here may be elsewhere.
  const absl::StatusOr<ops::Canonical> canonical = ops::Canonicalize(signature);
  const Signature& listed = canonical.ok() ? canonical->signature : signature;
  Entry& entry =
      entries_.try_emplace(ToString(listed), Entry{listed}).first->second;
  entry.uses +=
      std::min(uses, std::numeric_limits<uint64_t>::max() - entry.uses);
}

void Manifest::Merge(const Manifest& other) {
  for (const auto& [text, entry] : other.entries_)
    Add(entry.signature, entry.uses);
}

absl::Status Manifest::AddRange(std::string_view pattern, int64_t first,
                                int64_t last, int64_t step) {
  return About("range", device::Guard([&] {
                 if (pattern.find('*') == std::string_view::npos)
                   return Invalid("its pattern has no * for the size");
                 if (first < 0 || last < first || step < 1)
                   return Invalid("from ", first, " to ", last, " by ", step,
                                  " is no range of sizes");
                 const int64_t steps = (last - first) / step;
                 if (static_cast<uint64_t>(steps) >= kMaxOps)
                   return Invalid("it has more than ", kMaxOps, " sizes");
                 Manifest range;
                 for (int64_t i = 0; i <= steps; ++i) {
                   ASSIGN_OR_RETURN(
                       const Signature signature,
                       ParseSignature(absl::StrReplaceAll(
                           pattern, {{"*", absl::StrCat(first + i * step)}})));
                   RETURN_IF_ERROR(ops::Canonicalize(signature).status());
                   range.Add(signature);
                 }
                 Merge(range);
                 return absl::OkStatus();
               }));
}

std::vector<Manifest::Entry> Manifest::entries() const {
  std::vector<Entry> sorted;
  sorted.reserve(entries_.size());
  for (const auto& [text, entry] : entries_) sorted.push_back(entry);
  std::ranges::stable_sort(sorted, std::greater(), &Entry::uses);
  return sorted;
}

std::string Manifest::Text() const {
  std::string text = absl::StrCat(kHeader, " ", kFormatVersion, "\n");
  for (const Entry& entry : entries())
    absl::StrAppend(&text, entry.uses, " ", ToString(entry.signature), "\n");
  return text + "end\n";
}

absl::Status Manifest::Save(const std::string& path) const {
  return device::Guard([&] {
    const std::string text = Text();
    // What is saved must load.
    if (const absl::StatusOr<Manifest> back = Parse(text); !back.ok())
      return About("cannot save " + path, back.status());
    return internal::SaveText(path, text);
  });
}

}  // namespace primcache
