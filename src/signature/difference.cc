#include "signature/difference.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace primcache {
namespace {

std::string Change(std::string_view what, std::string_view now,
                   std::string_view was) {
  return absl::StrCat(what, ": ", now.empty() ? "none" : now, ", was ",
                      was.empty() ? "none" : was);
}

std::string Text(const Operand* operand) {
  if (operand == nullptr) return "";
  return absl::StrCat(ToString(operand->desc),
                      operand->registered ? ":registered" : "");
}

// The operand of `in` that plays the same part as `operand` does in `of`.
const Operand* Counterpart(const Operand& operand, const Signature& of,
                           const Signature& in) {
  auto before = std::ranges::count(of.operands.data(), &operand, operand.arg,
                                   &Operand::arg);
  for (const Operand& other : in.operands) {
    if (other.arg == operand.arg && before-- == 0) return &other;
  }
  return nullptr;
}

void AddTensors(const Signature& now, const Signature& was,
                std::vector<std::string>& differences) {
  for (const Operand& operand : now.operands) {
    const Operand* const old = Counterpart(operand, now, was);
    if (old != nullptr && *old == operand) continue;
    const Dims& dims = operand.desc.dims;
    if (old == nullptr || old->desc.dims.size() != dims.size() ||
        old->desc.dims == dims) {
      differences.push_back(
          Change(Name(operand.arg), Text(&operand), Text(old)));
      continue;
    }
    for (int i = 0; i < dims.size(); ++i) {
      if (dims[i] == old->desc.dims[i]) continue;
      differences.push_back(Change(absl::StrCat(Name(operand.arg), " dim ", i),
                                   absl::StrCat(dims[i]),
                                   absl::StrCat(old->desc.dims[i])));
    }
  }
  for (const Operand& old : was.operands) {
    if (Counterpart(old, was, now) == nullptr)
      differences.push_back(Change(Name(old.arg), "", Text(&old)));
  }
}

// The NAME=VALUE items of the text form, with the values of one name joined.
std::map<std::string, std::string> Attributes(Signature signature) {
  signature.operands.clear();
  std::map<std::string, std::string> attributes;
  for (std::string_view item : absl::StrSplit(ToString(signature), ' ')) {
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) continue;
    std::string& value = attributes[std::string(item.substr(0, equals))];
    absl::StrAppend(&value, value.empty() ? "" : "+", item.substr(equals + 1));
  }
  return attributes;
}

}  // namespace

std::vector<std::string> Differences(const Signature& now,
                                     const Signature& was) {
  std::vector<std::string> differences;
  AddTensors(now, was, differences);
  std::map<std::string, std::string> current = Attributes(now);
  std::map<std::string, std::string> old = Attributes(was);
  for (const auto& [name, value] : old) current.try_emplace(name);
  for (const auto& [name, value] : current) {
    if (value != old[name])
      differences.push_back(Change(name, value, old[name]));
  }
  return differences;
}

}  // namespace primcache
