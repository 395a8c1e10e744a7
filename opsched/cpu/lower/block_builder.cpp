#include "opsched/cpu/lower/block_builder.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/base/hash.hpp"

namespace nt::cpu {

size_t BlockBuilder::Hash::operator()(const Instruction& instruction) const {
  uint64_t hash = mix_hash(static_cast<uint64_t>(instruction.op), instruction.access.address.hash());
  for (const ValueId arg : instruction.args) hash = mix_hash(hash, arg);
  for (const Condition& guard : instruction.access.guards) hash = mix_hash(hash, guard.index.hash());
  return mix_hash(hash, instruction.constant ? instruction.constant->hash : 0);
}

size_t BlockBuilder::Hash::operator()(const Site& site) const {
  uint64_t hash = site.expr->hash;
  for (const Index& coordinate : site.coordinates) hash = mix_hash(hash, coordinate.hash());
  return hash;
}

void BlockBuilder::scope(const Body& body) {
  const size_t instructions = instructions_.mark();
  const size_t sites = sites_.mark();
  const size_t checks = checks_.size();
  body();
  instructions_.forget_since(instructions);
  sites_.forget_since(sites);
  checks_.resize(checks);
}

Block BlockBuilder::nested(const Body& body) {
  Block outer = std::exchange(block_, {});
  if (body) scope(body);
  return std::exchange(block_, std::move(outer));
}

void BlockBuilder::loop(const Var& var, const Index& count, const Body& body) {
  if (var.extent == 1) return scope(body);
  Block inner = nested(body);
  block_.push_back({For{var, count, std::move(inner)}});
}

void BlockBuilder::repeat(const Extent& count, const std::function<void(const Index&)>& body) {
  const Var var = fresh_var(count);
  branch({{count - 1, count.most(), 0}}, [&] { loop(var, count, [&] { body(var); }); });
}

void BlockBuilder::branch(std::vector<Condition> conditions, const Body& then, const Body& otherwise) {
  if (!simplify(conditions, 1)) return otherwise ? scope(otherwise) : void();
  if (conditions.empty()) return scope(then);
  known_.insert(known_.end(), conditions.begin(), conditions.end());
  Block then_block = nested(then);
  known_.resize(known_.size() - conditions.size());
  Block otherwise_block = nested(otherwise);
  block_.push_back({If{std::move(conditions), std::move(then_block), std::move(otherwise_block)}});
}

Index BlockBuilder::clamp(const Index& value, int64_t largest) {
  if (value.is_constant()) return std::clamp<int64_t>(value.offset(), 0, largest);
  const Var var = fresh_var(largest + 1);
  if (largest > 0) block_.push_back({Clamp{var, value}});
  return var;
}

Index BlockBuilder::least(const Index& a, const Index& b) {
  const Range gap = (a - b).range();
  return gap.max <= 0 ? a : gap.min >= 0 ? b : a - clamp(a - b, gap.max);
}

Index BlockBuilder::check(const Value& value, int64_t extent) {
  if (value.constant && Index(value.constant->integer).within(extent)) return value.constant->integer;
  const ValueId id = widen(value, 1);
  for (const Check& earlier : checks_) {
    if (earlier.value == id && earlier.var.extent == extent) return earlier.var;
  }
  checks_.push_back({fresh_var(extent), id});
  block_.push_back({checks_.back()});
  return checks_.back().var;
}

Value BlockBuilder::pure(Instruction instruction) {
  if (const Value* found = instructions_.find(instruction)) return *found;
  const Value value = effect(instruction);
  instructions_.add(instruction, value);
  return value;
}

Value BlockBuilder::effect(Instruction instruction) {
  instruction.result = value_count_++;
  Value value{instruction.result, instruction.type, instruction.lanes, {}};
  block_.push_back({std::move(instruction)});
  return value;
}

ValueId BlockBuilder::widen(const Value& value, int lanes) {
  using Kind = Instruction::Kind;
  if (value.constant) {
    return pure({.kind = Kind::constant, .type = value.type, .lanes = lanes, .constant = value.constant}).id;
  }
  if (value.lanes == lanes) return value.id;
  ensure(value.lanes == 1 || (value.lanes < lanes && value.lanes * byte_size(value.type) <= 4),
         "vectors of two widths meet");
  return pure({.kind = Kind::broadcast, .type = value.type, .lanes = lanes, .args = {value.id}}).id;
}

bool BlockBuilder::simplify(std::vector<Condition>& conditions, int active_lanes) const {
  bool possible = true;
  std::erase_if(conditions, [&](const Condition& condition) {
    Range range = condition.index.range();
    (condition.lane_stride < 0 ? range.min : range.max) += condition.lane_stride * (active_lanes - 1);
    possible = possible && range.max >= 0 && range.min < condition.extent;
    return (range.min >= 0 && range.max < condition.extent) || std::ranges::count(known_, condition) > 0;
  });
  return possible;
}

}  // namespace nt::cpu
