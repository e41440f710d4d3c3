#include "cli/log/byte_source.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <clocale>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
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
      xz_(nullptr,
          [](lzma_stream* stream) {
            lzma_end(stream);
            delete stream;
          }),
      archive_(nullptr, archive_read_free) {
  if (file_ != nullptr) gzbuffer(file_.get(), kPackedBytes / 2);
}

std::span<const char> ByteSource::FetchFromFile() {
  // Another read would clear the error of a file that is cut short.
  const int size =
      status().ok() ? gzread(file_.get(), packed_.data(), kPackedBytes) : 0;
  if (size < 0) cause_ = errno;
  exhausted_ = size <= 0;
  return std::span(packed_).first(std::max(size, 0));
}

std::span<const char> ByteSource::Fetch() {
  const auto feed = [&](std::span<const char> bytes) {
    xz_->next_in = reinterpret_cast<const uint8_t*>(bytes.data());
    xz_->avail_in = bytes.size();
  };
  if (xz_ == nullptr) {
    const std::span<const char> bytes = FetchFromFile();
    if (std::exchange(started_, true) ||
        !std::string_view(bytes.data(), bytes.size()).starts_with("\3757zXZ"))
      return bytes;
    xz_.reset(new lzma_stream{});
    if (lzma_stream_decoder(xz_.get(), uint64_t{1} << 30, LZMA_CONCATENATED) !=
        LZMA_OK)
      status_ = absl::ResourceExhaustedError("out of memory");
    from_xz_.resize(kPackedBytes);
    feed(bytes);
  }
  xz_->next_out = reinterpret_cast<uint8_t*>(from_xz_.data());
  xz_->avail_out = from_xz_.size();
  for (lzma_ret result = LZMA_OK;
       result == LZMA_OK && status_.ok() && xz_->avail_out > 0;) {
    if (xz_->avail_in == 0) feed(FetchFromFile());
    result = lzma_code(xz_.get(), exhausted_ ? LZMA_FINISH : LZMA_RUN);
    if (result == LZMA_BUF_ERROR) {
      status_ = absl::DataLossError(name_ + " is cut short");
    } else if (result != LZMA_OK && result != LZMA_STREAM_END) {
      status_ = absl::InvalidArgumentError(name_ + " is a damaged xz file");
    }
  }
  return std::span(from_xz_).first(from_xz_.size() - xz_->avail_out);
}

bool ByteSource::Open() {
  archive_.reset(archive_read_new());
  for (const auto support :
       {archive_read_support_filter_zstd, archive_read_support_filter_bzip2,
        archive_read_support_format_zip_streamable,
        archive_read_support_format_empty, archive_read_support_format_raw})
    support(archive_.get());
  const auto fetch = [](archive*, void* source,
                        const void** bytes) -> la_ssize_t {
    const std::span<const char> next =
        static_cast<ByteSource*>(source)->Fetch();
    *bytes = next.data();
    return std::ssize(next);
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
  // libarchive gives no name that the locale cannot spell.
  static auto* const kUnicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const absl::Cleanup restore = [outer = uselocale(kUnicode)] {
    uselocale(outer);
  };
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
  if (cause != nullptr ? absl::StrContainsIgnoreCase(cause, "truncated")
                       : exhausted_) {
    status_ = absl::DataLossError(name_ + " is cut short");
    return;
  }
  status_ = absl::InvalidArgumentError(
      absl::StrCat("cannot unpack ", name_, ": ",
                   cause != nullptr ? cause : "it is damaged or cut short"));
}

size_t ByteSource::Read(std::span<char> buffer) {
  ended_ = ended_ || file_ == nullptr || (archive_ == nullptr && !Open());
  if (ended_) return 0;
  // A failed read loses what it had so far, so each is a small one.
  constexpr size_t kAtOnce = 4096;
  size_t size = 0;
  la_ssize_t last = 1;
  while (size < buffer.size() && last > 0) {
    last = archive_read_data(archive_.get(), &buffer[size],
                             std::min(kAtOnce, buffer.size() - size));
    size += std::max<la_ssize_t>(last, 0);
  }
  const bool packed = xz_ != nullptr ||
                      archive_filter_count(archive_.get()) > 1 ||
                      archive_format(archive_.get()) != ARCHIVE_FORMAT_RAW;
  if (packed) unpacked_ += static_cast<int64_t>(size);
  if (last > 0 && unpacked_ <= limit_) return size;
  ended_ = true;
  if (unpacked_ > limit_) {
    size = 0;
    status_ = absl::ResourceExhaustedError(absl::StrCat(
        name_, " unpacks to more than the limit of ", FormatBytes(limit_),
        "; unpack it into a pipe, and give - as the file"));
  } else if (last < 0) {
    FailAsLibarchiveSays();
  } else if (const std::string other = NextFile(); !other.empty()) {
    status_ = absl::InvalidArgumentError(
        absl::StrCat(name_, " holds more than one file (", member_, ", ", other,
                     "); unpack it, and name the logs"));
  }
  return size;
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
