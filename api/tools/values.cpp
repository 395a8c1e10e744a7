#include "api/tools/values.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "api/arrays/npz.hpp"
#include "api/errors.hpp"
#include "graph/base/error.hpp"
#include "runtime/element_type.hpp"

namespace nt {
namespace {

Array read_value_file(const std::string& what, const std::string& path) {
  const ArrayFile file = read_array_file(path);
  if (const Array* array = std::get_if<Array>(&file)) return *array;
  throw InputError(what + ": the file is an archive of arrays\n  save the one array with numpy.save");
}

Array read_numbers(const std::string& what, std::string_view text) {
  // Python's spellings are taken too: True, and a list in brackets.
  std::string list = text.starts_with('[') ? std::string(text) : "[" + std::string(text) + "]";
  std::ranges::transform(list, list.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  const auto items = nlohmann::json::parse(list, nullptr, false);
  const auto is_value = [](const nlohmann::json& item) { return item.is_number() || item.is_boolean(); };
  if (!items.is_array() || items.empty() || !std::all_of(items.begin(), items.end(), is_value)) {
    throw InputError(what + ": this is no value\n  write one as 16000, true or 0.5,1,0.8, or name a file as @FILE.npy");
  }
  const bool is_real = std::any_of(items.begin(), items.end(), [](const auto& item) { return item.is_number_float(); });
  Array values(is_real ? DType::f64 : DType::i64, items.size() == 1 ? Shape() : Shape{items.size()});
  for (int64_t i = 0; i < values.size(); ++i) {
    const nlohmann::json& item = items[i];
    if (item.is_number_unsigned() && item.get<uint64_t>() > INT64_MAX)
      throw InputError(what + ": a number is too large");
    if (item.is_number_float()) {
      values.set_real(i, item.get<double>());
    } else {
      values.set_integer(i, item.is_boolean() ? int64_t{item.get<bool>()} : item.get<int64_t>());
    }
  }
  return values;
}

}  // namespace

nettune::Tensor parse_value(const std::string& what, std::string_view text) {
  return with_public_errors([&] {
    const Array value =
        text.starts_with('@') ? read_value_file(what, std::string(text.substr(1))) : read_numbers(what, text);
    return nettune::Tensor{runtime::find_element_type(to_string(value.type()))->code,
                           value.shape(),
                           {value.data(), value.data() + value.byte_count()}};
  });
}

}  // namespace nt
