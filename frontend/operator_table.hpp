// The table in which an importer finds each operator by its name.
#pragma once

#include <map>
#include <ranges>

#include "frontend/node.hpp"

namespace nt {

template <typename Node>
struct OperatorRow {
  std::string_view names;  ///< Of the operators that mean the same here, with spaces between.
  typename Node::Values (*import)(Node& node);
  std::string_view limits;  ///< For the docs. It is empty if the whole operator is supported.
  std::string_view family;  ///< For the docs. The table fills it in.
};

template <typename Node>
using OperatorTable = std::map<std::string_view, OperatorRow<Node>>;

template <typename Node>
OperatorTable<Node> make_table(const std::map<std::string_view, std::vector<OperatorRow<Node>>>& families) {
  OperatorTable<Node> table;
  for (const auto& [family, rows] : families) {
    for (OperatorRow<Node> row : rows) {
      row.family = family;
      for (const auto word : std::views::split(row.names, ' ')) {
        ensure(table.emplace(std::string_view(word.begin(), word.end()), row).second, row.names);
      }
    }
  }
  return table;
}

}  // namespace nt
