#include "graph/base/limits.hpp"

#include <fmt/core.h>

#include "graph/base/error.hpp"

namespace nt {

void require_writable_constant(const Shape& shape) {
  if (element_count(shape) <= int64_t{1} << constant_bits) return;
  throw InputError(fmt::format("the model computes a constant of shape {}, and the limit is 2^{} elements",
                               to_string(shape), constant_bits));
}

void require_table(const Shape& shape, std::string_view role) {
  if (element_count(shape) <= int64_t{1} << table_bits) return;
  throw InputError(
      fmt::format("{} needs a table of {} entries, and the limit is 2^{}", role, to_string(shape), table_bits));
}

}  // namespace nt
