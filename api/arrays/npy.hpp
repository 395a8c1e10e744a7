// NumPy's format for one array (.npy).
#pragma once

#include <functional>
#include <string>

#include "graph/base/array.hpp"

namespace nt {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// Fills a buffer with the next bytes of a stream, or throws.
using ByteReader = std::function<void(void* buffer, size_t bytes)>;

/// Reads a stream of `size` bytes in either byte order and either element order. An InputError starts with `what`.
Array read_npy(const std::string& what, uint64_t size, const ByteReader& read);
/// The whole file. NumPy has no bfloat16, so that is widened to float32.
std::string to_npy(const Array& array);

}  // namespace nt
