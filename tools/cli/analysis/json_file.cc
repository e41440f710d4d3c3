#include "cli/analysis/json_file.h"

#include <istream>
#include <new>
#include <stdexcept>
#include <streambuf>

#include "absl/strings/str_cat.h"

namespace primcache::cli {
namespace {

constexpr int kMaxDepth = 16;
// Of what is held at once.
constexpr size_t kMaxBytes = size_t{64} << 20;

class NewerVersion : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class FileBuffer : public std::streambuf {
 public:
  explicit FileBuffer(TextFile& file) : file_(file) {}

  size_t held = 0;

 private:
  int_type underflow() override {
    const std::string_view text = file_.Take();
    if (text.empty()) return traits_type::eof();
    held += text.size();
    if (held > kMaxBytes)
      throw std::length_error("a value is longer than 64 MiB");
    char* const start = const_cast<char*>(text.data());
    setg(start, start, start + text.size());
    return traits_type::to_int_type(*start);
  }

  TextFile& file_;
};

}  // namespace

absl::Status ReadJson(TextFile& file, std::string_view sort,
                      absl::FunctionRef<void(const Json&)> whole,
                      const std::function<void(const Json&)>& item) {
  FileBuffer buffer(file);
  std::istream stream(&buffer);
  const std::string name = DisplayName(file.path());
  try {
    whole(Json::parse(
        stream, [&](int depth, Json::parse_event_t event, const Json& value) {
          if (depth > kMaxDepth)
            throw std::length_error("it is nested too deeply");
          if (!item || depth != 2 || event != Json::parse_event_t::object_end)
            return true;
          item(value);
          buffer.held = 0;
          return false;
        }));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const NewerVersion& version) {
    return absl::FailedPreconditionError(
        absl::StrCat(name, " is a ", sort, " of version ", version.what(),
                     ", which needs a newer primcache"));
  } catch (const std::exception& error) {
    if (!file.status().ok()) return file.status();
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is a damaged ", sort, ": ",
                     std::string_view(error.what()).substr(0, 200)));
  }
  return file.status();
}

void CheckVersion(const Json& version, int newest) {
  if (version.get<double>() > newest) throw NewerVersion(version.dump());
}

}  // namespace primcache::cli
