// Appends statements to a phase, reusing values that are still in scope.
#pragma once

#include <functional>
#include <vector>

#include "opsched/cpu/lower/program.hpp"
#include "opsched/plan/scoped_table.hpp"

namespace nt::cpu {

/// A value in a register, or a constant that has not been given one.
struct Value {
  ValueId id = -1;
  DType type = DType::f32;
  int lanes = 1;
  Expr constant;

  static Value of(const Expr& constant) { return {-1, constant.type(), 1, constant}; }
};

/// An expression at one point of a tile: its node, and the values of the variables that it uses.
struct Site {
  Expr expr;
  Indices coordinates;
  bool operator==(const Site& other) const { return &*expr == &*other.expr && coordinates == other.coordinates; }
};

class BlockBuilder {
 public:
  using Body = std::function<void()>;

  /// Runs `body` once with the loop's index. A loop of one trip is no loop.
  void loop(const Var& var, const Index& count, const Body& body);
  /// The same for a count that may vary, or be 0.
  void repeat(const Extent& count, const std::function<void(const Index&)>& body);
  /// Inside `then`, the conditions are known to hold.
  void branch(std::vector<Condition> conditions, const Body& then, const Body& otherwise = {});
  /// Values made inside are not reused after it, which keeps them from crowding the registers.
  void scope(const Body& body);
  /// `value` limited to [0, largest].
  Index clamp(const Index& value, int64_t largest);
  Index least(const Index& a, const Index& b);
  /// An int64 that must lie in [0, extent), as an index.
  Index check(const Value& value, int64_t extent);

  /// Appends an instruction with no side effect, unless an equal one is in scope.
  Value pure(Instruction instruction);
  Value effect(Instruction instruction);
  /// The value in a register of that many lanes.
  ValueId widen(const Value& value, int lanes);
  /// Drops conditions that are known to hold. Says false if one cannot hold.
  bool simplify(std::vector<Condition>& conditions, int active_lanes) const;

  const Value* recall(const Site& site) const { return sites_.find(site); }
  void remember(const Site& site, const Value& value) { sites_.add(site, value); }

  Phase finish(const Var& item) { return {item, std::move(block_), value_count_}; }

 private:
  struct Hash {
    size_t operator()(const Instruction& instruction) const;
    size_t operator()(const Site& site) const;
  };

  Block nested(const Body& body);

  Block block_;
  int value_count_ = 0;
  ScopedTable<Instruction, Value, Hash> instructions_;
  ScopedTable<Site, Value, Hash> sites_;
  std::vector<Condition> known_;
  std::vector<Check> checks_;
};

}  // namespace nt::cpu
