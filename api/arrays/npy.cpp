#include "api/arrays/npy.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "graph/base/error.hpp"

namespace nt {
namespace {

constexpr uint32_t max_header_bytes = 1 << 20;
constexpr size_t header_alignment = 64;

constexpr std::pair<std::string_view, DType> type_codes[] = {
    {"f4", DType::f32}, {"f8", DType::f64}, {"f2", DType::f16}, {"i1", DType::i8},
    {"i2", DType::i16}, {"i4", DType::i32}, {"i8", DType::i64}, {"u1", DType::u8},
    {"u2", DType::u16}, {"u4", DType::u32}, {"u8", DType::u64}, {"b1", DType::boolean}};

/// The header is a Python dictionary, which a few changes of spelling turn into JSON. If they do not, it has no keys.
nlohmann::json parse_header(std::string_view python) {
  std::string text;
  for (const char c : python) {
    const size_t respelled = std::string_view("'()TF").find(c);
    if ((c == ')' || c == ']' || c == '}') && text.ends_with(',')) text.pop_back();
    if (c != ' ') text += respelled == std::string_view::npos ? c : "\"[]tf"[respelled];
  }
  nlohmann::json header = nlohmann::json::parse(text, nullptr, false);
  return header.is_object() ? std::move(header) : nlohmann::json::object();
}

DType type_named(std::string_view code, const std::string& what) {
  code.remove_prefix(code.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [name, type] : type_codes) {
    if (code == name) return type;
  }
  // NumPy saves the types of ml_dtypes as raw bytes, and bfloat16 is the only one that has two.
  if (code == "V2") return DType::bf16;
  if (code == "V1" || code == "f1") {
    throw InputError(what + " holds raw bytes, or a type of 8 bits or fewer from ml_dtypes\n  save it as float32");
  }
  if (code.starts_with('O')) {
    throw InputError(what + " holds pickled Python objects, which are never loaded\n  save an array of numbers");
  }
  throw InputError(what + " has the NumPy type \"" + std::string(code) +
                   "\"; only floats, integers and booleans are read");
}

Array from_fortran_order(const Array& columns) {
  Array rows(columns.type(), columns.shape());
  const int width = byte_size(columns.type());
  const std::vector<int64_t> strides = strides_of(columns.shape());
  for (int64_t from = 0; from < columns.size(); ++from) {
    int64_t to = 0, rest = from;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      to += rest % columns.shape()[axis] * strides[axis];
      rest /= columns.shape()[axis];
    }
    std::memcpy(rows.mutable_data() + to * width, columns.data() + from * width, width);
  }
  return rows;
}

}  // namespace

Array read_npy(const std::string& what, uint64_t size, const ByteReader& read) {
  const auto claim = [&](uint64_t bytes) {
    if (bytes > size) throw InputError(what + " is truncated");
    size -= bytes;
    return bytes;
  };
  char start[8];
  read(start, claim(sizeof start));
  const char version = start[npy_magic.size()];
  if (!std::string_view(start, sizeof start).starts_with(npy_magic)) throw InputError(what + " is not a NumPy array");
  if (version < 1 || version > 3) throw InputError(what + " has an unknown version of the .npy format");
  uint32_t header_bytes = 0;
  read(&header_bytes, claim(version == 1 ? 2 : 4));
  if (header_bytes > max_header_bytes) throw InputError(what + " has a malformed array header");
  std::string text(claim(header_bytes), '\0');
  read(text.data(), text.size());

  nlohmann::json header = parse_header(text);
  const nlohmann::json &code = header["descr"], &extents = header["shape"], &by_columns = header["fortran_order"];
  if (code.is_array()) throw InputError(what + " is a structured array, not an array of numbers");
  if (!code.is_string() || !by_columns.is_boolean() || !extents.is_array() ||
      !std::ranges::all_of(extents, &nlohmann::json::is_number_unsigned)) {
    throw InputError(what + " has a malformed array header");
  }
  const DType type = type_named(code.get<std::string>(), what);
  const auto shape = extents.get<std::vector<int64_t>>();
  const int width = byte_size(type);
  claim(element_count(shape) * width);
  if (size != 0) throw InputError(what + " has " + std::to_string(size) + " bytes after the end of its array");
  Array array(type, shape);
  std::byte* data = array.mutable_data();
  read(data, array.byte_count());
  if (code.get<std::string>().starts_with('>')) {
    for (int64_t i = 0; i < array.size(); ++i) std::reverse(data + i * width, data + (i + 1) * width);
  }
  if (type == DType::boolean) {
    for (int64_t i = 0; i < array.size(); ++i) data[i] = std::byte{data[i] != std::byte{0}};
  }
  return by_columns.get<bool>() ? from_fortran_order(array) : array;
}

std::string to_npy(const Array& array) {
  if (array.type() == DType::bf16) return to_npy(Array::of_reals(DType::f32, array.shape(), array.reals()));
  const std::string_view code =
      std::ranges::find(type_codes, array.type(), &std::pair<std::string_view, DType>::second)->first;
  std::string header = "{'descr': '<" + std::string(code) + "', 'fortran_order': False, 'shape': (";
  for (const int64_t extent : array.shape()) header += std::to_string(extent) + ", ";
  header += "), }";
  std::string file = std::string(npy_magic) + '\1' + '\0';
  header.append(-(file.size() + 2 + header.size() + 1) % header_alignment, ' ');
  header += '\n';
  file += {static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  file += header;
  return file.append(reinterpret_cast<const char*>(array.data()), array.byte_count());
}

}  // namespace nt
