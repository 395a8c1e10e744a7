// Lets a code generator reuse a value for as long as it is in scope.
#pragma once

#include <unordered_map>
#include <vector>

namespace nt {

/// A table whose entries last until the scope that added them ends.
template <typename Key, typename Mapped, typename Hash>
class ScopedTable {
 public:
  const Mapped* find(const Key& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }
  void add(const Key& key, const Mapped& value) {
    if (entries_.emplace(key, value).second) added_.push_back(key);
  }
  size_t mark() const { return added_.size(); }
  void forget_since(size_t mark) {
    for (; added_.size() > mark; added_.pop_back()) entries_.erase(added_.back());
  }

 private:
  std::unordered_map<Key, Mapped, Hash> entries_;
  std::vector<Key> added_;
};

}  // namespace nt
