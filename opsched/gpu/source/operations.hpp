// Types, constants and primitive operations as C, with the meaning that graph/expr gives them.
#pragma once

#include <string>
#include <vector>

#include "graph/expr/expr.hpp"
#include "opsched/gpu/source/dialect.hpp"

namespace nt::gpu {

/// Half-precision values are held as their bits.
std::string value_type(DType type);
std::string memory_type(DType type);
std::string vector_type(DType type, int64_t lanes);
std::string literal(const Expr& constant);
/// `args` are names or literals, since some are used twice. `from` is the type of the first.
std::string operation(const Dialect& dialect, Op op, DType from, DType to, const std::vector<std::string>& args);

}  // namespace nt::gpu
