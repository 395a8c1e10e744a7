// Files of arrays as NumPy saves them: .npz archives, and single .npy arrays.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "graph/base/array.hpp"

namespace nt {

using ArrayFile = std::variant<std::map<std::string, Array>, Array>;

/// The content decides the format. Throws InputError.
ArrayFile read_array_file(const std::string& path);
/// The bytes of an uncompressed archive. The same arrays give the same bytes.
std::string to_npz(const std::map<std::string, Array>& arrays);

}  // namespace nt
