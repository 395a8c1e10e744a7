// A table with one row for each value of an enumeration, so that no code depends on the order of the values.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace nt {

/// Each row has the members `value` and `name`. The rows may be written in any order.
template <typename Row, size_t Count>
class EnumTable {
 public:
  using Enum = decltype(Row::value);

  /// It does not compile if a value before the last one has no row, or has two.
  explicit consteval EnumTable(const std::array<Row, Count>& rows) : rows_(rows) {
    std::ranges::sort(rows_, {}, &Row::value);
    for (size_t i = 0; i < Count; ++i) {
      if (static_cast<size_t>(rows_[i].value) != i) throw "the table needs one row for each value";
    }
  }

  constexpr const Row& operator[](Enum value) const { return rows_.at(static_cast<size_t>(value)); }
  constexpr std::optional<Enum> find(std::string_view name) const {
    const auto row = std::ranges::find(rows_, name, &Row::name);
    return row == rows_.end() ? std::nullopt : std::optional(row->value);
  }
  constexpr auto begin() const { return rows_.begin(); }
  constexpr auto end() const { return rows_.end(); }

 private:
  std::array<Row, Count> rows_;
};

/// The row of a table that only gives names.
template <typename Enum>
struct Named {
  Enum value;
  std::string_view name;
};

}  // namespace nt
