// Index arithmetic in LLVM IR. Each part is computed once, in the outermost block that can, so no optimiser is needed.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "opsched/cpu/lower/program.hpp"

namespace nt::cpu {

class Addresses {
 public:
  explicit Addresses(llvm::IRBuilder<>& builder) : builder_(builder), levels_(1) {}

  /// Call with the block that has just branched into a loop or a branch, and `leave` at that body's end.
  void enter(llvm::BasicBlock* from);
  void leave() { levels_.pop_back(); }
  void define(const Var& var, llvm::Value* value) { vars_[var.id] = {value, levels_.size() - 1}; }

  /// The array of the dimensions' values.
  void set_sizes(llvm::Value* sizes) { sizes_ = sizes; }

  llvm::Value* index(const Index& index);
  /// Whether all the conditions hold in lane 0.
  llvm::Value* test(const std::vector<Condition>& conditions);
  llvm::Value* pointer(llvm::Value* base, llvm::Type* element, const Index& address);
  /// The pointer where the guards hold, and elsewhere one that `substitute` gives to that many elements. The choice
  /// is made outside the loops that only move the address, and once for neighbouring addresses.
  llvm::Value* guarded_pointer(llvm::Value* base, llvm::Type* element, const Access& access, int lanes,
                               const std::function<llvm::Value*(int64_t)>& substitute);

 private:
  struct Key {
    const void* purpose;
    Index index;
    int64_t extent;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const { return key.index.hash() ^ reinterpret_cast<uintptr_t>(key.purpose); }
  };
  /// A pointer that leads into a tensor where the guards hold, and to `outside` elsewhere.
  struct Choice {
    std::vector<Condition> guards;
    int64_t offset;
    llvm::Value* outside;
    llvm::Value* pointer;
  };
  struct Level {
    llvm::BasicBlock* paused = nullptr;  ///< Where its code goes while an inner level is being written.
    std::unordered_map<Key, llvm::Value*, KeyHash> values;
    std::unordered_map<Key, std::vector<Choice>, KeyHash> choices;  ///< By base, and address without its offset.
  };

  size_t level_of(const Index& index) const;
  size_t level_of(const std::vector<Condition>& conditions) const;
  /// The terms that are known outside `level`, without the offset.
  Index outer_part(const Index& index, size_t level) const;
  llvm::Value* at_level(size_t level, const std::function<llvm::Value*()>& make);
  llvm::Value* cached(const Key& key, const std::function<llvm::Value*()>& make);
  llvm::Value* atom(const Term& term);
  llvm::Value* size(const Atom& atom);

  llvm::IRBuilder<>& builder_;
  llvm::Value* sizes_ = nullptr;
  std::deque<Level> levels_;
  std::unordered_map<int64_t, std::pair<llvm::Value*, size_t>> vars_;
};

}  // namespace nt::cpu
