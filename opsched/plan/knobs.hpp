// The values of a schedule's knobs, by name.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/base/error.hpp"

namespace nt {

/// A map in the order of its names. It is one array, since a log holds millions and a search copies as many.
class Knobs {
 public:
  using Entry = std::pair<std::string, int64_t>;

  Knobs() = default;
  Knobs(std::initializer_list<Entry> entries) {
    for (const auto& [name, value] : entries) (*this)[name] = value;
  }

  /// Adds the knob, as 0, if it is absent. The reference holds until another is added.
  int64_t& operator[](std::string_view name) {
    if (entries_.empty() || entries_.back().first < name) return entries_.emplace_back(name, 0).second;
    const auto place = std::ranges::lower_bound(entries_, name, std::less<std::string_view>(), &Entry::first);
    return (place->first == name ? place : entries_.emplace(place, name, 0))->second;
  }

  /// Null if it is absent.
  const int64_t* find(std::string_view name) const {
    const auto found = std::ranges::find(entries_, name, &Entry::first);
    return found == entries_.end() ? nullptr : &found->second;
  }

  int64_t at(std::string_view name) const {
    const int64_t* value = find(name);
    ensure(value != nullptr, "a knob has no value");
    return *value;
  }

  int64_t value_or(std::string_view name, int64_t absent) const {
    const int64_t* value = find(name);
    return value ? *value : absent;
  }

  void reserve(size_t count) { entries_.reserve(count); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  auto operator<=>(const Knobs&) const = default;

 private:
  std::vector<Entry> entries_;
};

}  // namespace nt
