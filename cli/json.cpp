#include "cli/json.hpp"

#include <cstdio>

#include "runtime/format/exact_json.hpp"

namespace nt::cli {

Json::Json(const std::string& text) : text_(runtime::text_of(text)) {}

Json::Json(double number) : text_(runtime::text_of(number)) {}

Json Json::object(std::initializer_list<std::pair<const char*, Json>> members) {
  std::string text;
  for (const auto& [name, value] : members) text += (text.empty() ? "" : ", ") + Json(name).text_ + ": " + value.text_;
  Json result;
  result.text_ = "{" + text + "}";
  return result;
}

void Json::print() const { std::puts(text_.c_str()); }

}  // namespace nt::cli
