// The element types that a task works in, as the tables show them.
#pragma once

#include <string>
#include <string_view>

#include "graph/task/task.hpp"

namespace nt {

/// "u8*s8>f32" gives the types in which the factors of the task's largest product are stored, and the result's type.
/// A task without a product has its largest input in the place of the factors, as in "f32>u8". Where that input, or
/// two float factors, have the result's type, it stands alone: "f32".
std::string describe_types(const Task& task);

/// Whether such a description has a number type of 16 bits or fewer.
bool names_narrow_type(std::string_view description);

}  // namespace nt
