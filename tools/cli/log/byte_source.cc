#include "cli/log/byte_source.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "cli/terminal.h"

namespace primcache::cli {
namespace {

constexpr unsigned kPackedBytes = 256 << 10;

}  // namespace

std::string DisplayName(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

ByteSource::ByteSource(const std::string& path, int64_t limit)
    : name_(DisplayName(path)),
      limit_(limit),
      file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb")
                        : gzopen(path.c_str(), "rb"),
            gzclose),
      cause_(errno),
      packed_(kPackedBytes),
      archive_(nullptr, archive_read_free) {
  if (file_ != nullptr) gzbuffer(file_.get(), kPackedBytes / 2);
}

bool ByteSource::Open() {
  archive_.reset(archive_read_new());
  for (const auto support :
       {archive_read_support_filter_xz, archive_read_support_filter_zstd,
        archive_read_support_filter_bzip2,
        archive_read_support_format_zip_streamable,
        archive_read_support_format_empty, archive_read_support_format_raw})
    support(archive_.get());
  const auto fetch = [](archive*, void* source,
                        const void** bytes) -> la_ssize_t {
    ByteSource& self = *static_cast<ByteSource*>(source);
    // Another read would clear the error of a file that is cut short.
    if (!self.status().ok()) return 0;
    const int size =
        gzread(self.file_.get(), self.packed_.data(), kPackedBytes);
    if (size < 0) self.cause_ = errno;
    *bytes = self.packed_.data();
    return std::max(size, 0);
  };
  if (archive_read_open(archive_.get(), this, nullptr, fetch, nullptr) !=
      ARCHIVE_OK) {
    FailAsLibarchiveSays();
    return false;
  }
  member_ = NextFile();
  return !member_.empty();
}

std::string ByteSource::NextFile() {
  archive_entry* entry = nullptr;
  int result = ARCHIVE_OK;
  while ((result = archive_read_next_header(archive_.get(), &entry)) ==
             ARCHIVE_OK ||
         result == ARCHIVE_WARN) {
    const char* const known = archive_entry_pathname(entry);
    const std::string_view name =
        known != nullptr && *known != '\0' ? known : "a file";
    // A Mac adds a folder of notes to each zip.
    if (archive_entry_filetype(entry) == AE_IFREG &&
        !name.starts_with("__MACOSX/") && !name.ends_with(".DS_Store"))
      return std::string(name);
  }
  if (result != ARCHIVE_EOF) FailAsLibarchiveSays();
  return "";
}

void ByteSource::FailAsLibarchiveSays() {
  const char* const cause = archive_error_string(archive_.get());
  status_ = absl::InvalidArgumentError(
      absl::StrCat("cannot unpack ", name_, ": ",
                   cause != nullptr ? cause : "it is damaged or cut short"));
}

size_t ByteSource::Read(std::span<char> buffer) {
  ended_ = ended_ || file_ == nullptr || (archive_ == nullptr && !Open());
  if (ended_) return 0;
  const la_ssize_t size =
      archive_read_data(archive_.get(), buffer.data(), buffer.size());
  const bool packed = archive_filter_count(archive_.get()) > 1 ||
                      archive_format(archive_.get()) != ARCHIVE_FORMAT_RAW;
  if (size > 0 && packed) unpacked_ += size;
  if (size > 0 && unpacked_ <= limit_) return size;
  ended_ = true;
  if (size > 0) {
    status_ = absl::ResourceExhaustedError(absl::StrCat(
        name_, " unpacks to more than the limit of ", FormatBytes(limit_),
        "; unpack it into a pipe, and give - as the file"));
  } else if (size < 0) {
    FailAsLibarchiveSays();
  } else if (const std::string other = NextFile(); !other.empty()) {
    status_ = absl::InvalidArgumentError(
        absl::StrCat(name_, " holds more than one file (", member_, ", ", other,
                     "); unpack it, and name the logs"));
  }
  return 0;
}

absl::Status ByteSource::status() const {
  if (file_ == nullptr)
    return absl::ErrnoToStatus(cause_, "cannot open " + name_);
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_OK) return status_;
  if (code == Z_ERRNO)
    return absl::ErrnoToStatus(cause_, "cannot read " + name_);
  if (code == Z_BUF_ERROR) return absl::DataLossError(name_ + " is cut short");
  return absl::InvalidArgumentError(name_ + " is a damaged gzip file");
}

}  // namespace primcache::cli
