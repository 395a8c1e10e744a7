#include "api/arrays/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "graph/base/error.hpp"

namespace nt {
namespace {

constexpr uint32_t max_header_bytes = 1 << 20;
constexpr size_t header_alignment = 64;

constexpr std::pair<std::string_view, DType> type_codes[] = {
    {"f4", DType::f32}, {"f8", DType::f64}, {"f2", DType::f16}, {"i1", DType::i8},
    {"i2", DType::i16}, {"i4", DType::i32}, {"i8", DType::i64}, {"u1", DType::u8},
    {"u2", DType::u16}, {"u4", DType::u32}, {"u8", DType::u64}, {"b1", DType::boolean}};

/// The header: a Python dictionary with three keys.
class Header {
 public:
  Header(std::string what, std::string text) : what_(std::move(what)), text_(std::move(text)) {
    std::erase(text_, ' ');
    std::ranges::replace(text_, '"', '\'');
  }

  bool is_big_endian() const { return value("descr").starts_with("'>"); }

  bool is_fortran_order() const {
    const std::string_view order = value("fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False")) malformed();
    return order.starts_with("True");
  }

  DType type() const {
    std::string_view code = value("descr");
    if (!code.starts_with('\'')) throw InputError(what_ + " is a structured array, not an array of numbers");
    code = code.substr(1, code.find('\'', 1) - 1);
    code.remove_prefix(code.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto& [name, type] : type_codes) {
      if (code == name) return type;
    }
    // NumPy saves the types of ml_dtypes as raw bytes, and bfloat16 is the only one that has two.
    if (code == "V2") return DType::bf16;
    if (code == "V1" || code == "f1") {
      throw InputError(what_ + " holds raw bytes, or a type of 8 bits or fewer from ml_dtypes\n  save it as float32");
    }
    if (code.starts_with('O')) {
      throw InputError(what_ + " holds pickled Python objects, which are never loaded\n  save an array of numbers");
    }
    throw InputError(what_ + " has the NumPy type \"" + std::string(code) +
                     "\"; only floats, integers and booleans are read");
  }

  Shape shape() const {
    std::string_view text = value("shape");
    if (!text.starts_with('(')) malformed();
    Shape shape;
    for (text.remove_prefix(1); !text.starts_with(')');) {
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
      if (error != std::errc() || shape.back() < 0) malformed();
      text.remove_prefix(end - text.data());
      if (text.starts_with(',')) text.remove_prefix(1);
    }
    return shape;
  }

 private:
  [[noreturn]] void malformed() const { throw InputError(what_ + " has a malformed array header"); }

  /// All that follows the key.
  std::string_view value(const std::string& key) const {
    const size_t start = text_.find("'" + key + "':");
    if (start == std::string::npos) malformed();
    return std::string_view(text_).substr(start + key.size() + 3);
  }

  std::string what_;
  std::string text_;
};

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

  const Header header(what, std::move(text));
  const DType type = header.type();
  const int width = byte_size(type);
  claim(element_count(header.shape()) * width);
  if (size != 0) throw InputError(what + " has " + std::to_string(size) + " bytes after the end of its array");
  Array array(type, header.shape());
  std::byte* data = array.mutable_data();
  read(data, array.byte_count());
  if (header.is_big_endian()) {
    for (int64_t i = 0; i < array.size(); ++i) std::reverse(data + i * width, data + (i + 1) * width);
  }
  if (type == DType::boolean) {
    for (int64_t i = 0; i < array.size(); ++i) data[i] = std::byte{data[i] != std::byte{0}};
  }
  return header.is_fortran_order() ? from_fortran_order(array) : array;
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
