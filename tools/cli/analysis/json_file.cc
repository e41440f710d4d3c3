#include "cli/analysis/json_file.h"

#include <istream>
#include <new>
#include <stdexcept>
#include <streambuf>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace primcache::cli {
namespace {

constexpr int kMaxDepth = 16;
// Of what is held at once, as text and as values.
constexpr size_t kMaxBytes = size_t{64} << 20;
constexpr size_t kBytesOfAValue = 64;

// Ends the parse at the end of a value that other text surrounds.
struct Pasted {};

class NewerVersion : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class FileBuffer : public std::streambuf {
 public:
  explicit FileBuffer(TextFile& file) : file_(file) {}

  size_t held = 0;
  bool follows_text = false;
  bool ended = false;

 private:
  int_type underflow() override {
    std::string_view text = file_.Take();
    ended = text.empty();
    if (ended) return traits_type::eof();
    if (const size_t brace = text.find('{');
        eback() == nullptr && brace != text.npos) {
      follows_text = !absl::StripAsciiWhitespace(text.substr(0, brace)).empty();
      text.remove_prefix(brace);
    }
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
  const auto damaged = [&](std::string_view cause) {
    if (!file.status().ok()) return file.status();
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is a damaged ", sort, ": ", cause.substr(0, 200)));
  };
  size_t values = 0;
  size_t before_item = 0;
  using Event = Json::parse_event_t;
  const auto visit = [&](int depth, Event event, const Json& value) {
    if (depth > kMaxDepth) throw std::length_error("it is nested too deeply");
    if (depth == 2 && event == Event::object_start) before_item = values;
    values +=
        kBytesOfAValue +
        (value.is_string() ? value.get_ref<const std::string&>().size() : 0);
    if (values > kMaxBytes)
      throw std::length_error("a value is longer than 64 MiB");
    if (event != Event::object_end) return true;
    if (depth == 0 && buffer.follows_text) {
      whole(value);
      throw Pasted();
    }
    if (!item || depth != 2) return true;
    item(value);
    buffer.held = 0;
    values = before_item;
    return false;
  };
  try {
    whole(Json::parse(stream, visit));
  } catch (const Pasted&) {
    return absl::OkStatus();
  } catch (const Json::parse_error& error) {
    return damaged(buffer.ended ? "it is cut short"
                                : absl::StrCat("it stops being JSON at byte ",
                                               error.byte));
  } catch (const Json::exception& error) {
    constexpr int kMissingKey = 403;
    const std::vector<std::string_view> quoted =
        absl::StrSplit(error.what(), '\'');
    return damaged(error.id == kMissingKey && quoted.size() > 1
                       ? absl::StrCat("it lacks the field \"", quoted[1], "\"")
                       : "a field has the wrong type, or is out of range");
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const NewerVersion& version) {
    return absl::FailedPreconditionError(
        absl::StrCat(name, " is a ", sort, " of version ", version.what(),
                     ", which needs a newer primcache"));
  } catch (const std::exception& error) {
    return damaged(error.what());
  }
  return file.status();
}

void CheckVersion(const Json& version, int newest) {
  if (version.get<double>() > newest) throw NewerVersion(version.dump());
}

}  // namespace primcache::cli
