#include "opsched/cpu/llvm/addresses.hpp"

#include <algorithm>

namespace nt::cpu {
namespace {

using llvm::Value;

/// The most elements that a guarded pointer's substitute may have to hold.
constexpr int64_t largest_substitute = 4096;
/// Guarded accesses this many elements apart still share one choice: the unrolled steps and vectors of one pixel.
constexpr int64_t shared_reach = 64;

}  // namespace

void Addresses::enter(llvm::BasicBlock* from) {
  levels_.back().paused = from;
  levels_.emplace_back();
}

size_t Addresses::level_of(const Index& index) const {
  size_t level = 0;
  for (const Term& term : index.terms()) {
    if (term.var.is_size()) continue;
    level = std::max(level, term.compound ? level_of(term.compound->operand) : vars_.at(term.var.id).second);
  }
  return level;
}

size_t Addresses::level_of(const std::vector<Condition>& conditions) const {
  size_t level = 0;
  for (const Condition& condition : conditions) level = std::max(level, level_of(condition.index));
  return level;
}

Index Addresses::outer_part(const Index& index, size_t level) const {
  std::vector<Term> terms = index.terms();
  std::erase_if(terms, [&](const Term& term) { return level_of(Index(0, {term})) >= level; });
  return {0, std::move(terms)};
}

Value* Addresses::at_level(size_t level, const std::function<Value*()>& make) {
  if (level + 1 == levels_.size()) return make();
  const llvm::IRBuilderBase::InsertPointGuard restore(builder_);
  builder_.SetInsertPoint(levels_[level].paused->getTerminator());
  return make();
}

Value* Addresses::cached(const Key& key, const std::function<Value*()>& make) {
  const size_t level = level_of(key.index);
  auto& values = levels_[level].values;
  if (const auto found = values.find(key); found != values.end()) return found->second;
  Value* value = at_level(level, make);
  return values[key] = value;
}

Value* Addresses::size(const Atom& atom) {
  if (atom.kind == Atom::Kind::quotient) return index(Index(atom.left) / atom.right);
  if (atom.kind != Atom::Kind::dimension) {
    Value* left = index(atom.left);
    return builder_.CreateBinaryIntrinsic(atom.kind == Atom::Kind::min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax,
                                          left, index(atom.right));
  }
  llvm::Type* type = builder_.getInt64Ty();
  return builder_.CreateLoad(type, builder_.CreateConstGEP1_64(type, sizes_, atom.dimension.slot));
}

Value* Addresses::atom(const Term& term) {
  if (term.var.is_size()) {
    Value* total = nullptr;
    for (const auto& [coefficient, atoms] : term.var.formula->terms) {
      Value* product = coefficient == 1 && !atoms.empty() ? nullptr : builder_.getInt64(coefficient);
      for (const Atom* each : atoms)
        product = product != nullptr ? builder_.CreateMul(product, size(*each)) : size(*each);
      total = total != nullptr ? builder_.CreateAdd(total, product) : product;
    }
    return total;
  }
  if (!term.compound) return vars_.at(term.var.id).first;
  const Compound& compound = *term.compound;
  if (compound.kind == Compound::Kind::product) {
    Value* operand = index(compound.operand);
    return builder_.CreateMul(operand, index(compound.divisor));
  }
  // This may be hoisted above the test for an empty axis, so it must not divide by zero.
  const Extent by = larger(compound.divisor, 1);
  // Shifted by whole multiples to be non-negative, so that the cheap unsigned division is the floor.
  const int64_t shift = std::max<int64_t>(0, ceil_div(-compound.operand.range().min, by.least()));
  Value* numerator = index(compound.operand + by * shift);
  Value* divisor = index(by);
  if (compound.kind == Compound::Kind::remainder) return builder_.CreateURem(numerator, divisor);
  Value* quotient = builder_.CreateUDiv(numerator, divisor);
  return shift == 0 ? quotient : builder_.CreateSub(quotient, builder_.getInt64(shift));
}

Value* Addresses::index(const Index& value) {
  if (value.is_constant()) return builder_.getInt64(value.offset());
  return cached({nullptr, value, 0}, [&]() -> Value* {
    if (value.offset() != 0) return builder_.CreateAdd(index(value - value.offset()), index(value.offset()));
    Index outer = outer_part(value, level_of(value));
    if (outer.is_constant() && value.terms().size() > 1) outer = Index(0, {value.terms()[0]});
    if (!outer.is_constant()) {
      Value* first = index(outer);
      return builder_.CreateAdd(first, index(value - outer));
    }
    const Term& term = value.terms()[0];
    if (term.coefficient == 1) return atom(term);
    return builder_.CreateMul(index(Index(0, {{1, term.var, term.compound}})), index(term.coefficient));
  });
}

Value* Addresses::test(const std::vector<Condition>& conditions) {
  Value* all = nullptr;
  for (const Condition& condition : conditions) {
    Value* holds = cached({this, condition.index, condition.extent}, [&] {
      return builder_.CreateICmpULT(index(condition.index), builder_.getInt64(condition.extent));
    });
    all = all == nullptr ? holds : at_level(level_of(conditions), [&] { return builder_.CreateAnd(all, holds); });
  }
  return all == nullptr ? builder_.getTrue() : all;
}

Value* Addresses::pointer(Value* base, llvm::Type* element, const Index& address) {
  // The offset comes last and is not hoisted: it belongs in the instruction's displacement.
  if (address.offset() != 0) {
    return builder_.CreateGEP(element, pointer(base, element, address - address.offset()), index(address.offset()));
  }
  if (address.is_constant()) return base;
  return cached({base, address, 0}, [&] {
    const Index outer = outer_part(address, level_of(address));
    Value* start = pointer(base, element, outer);
    return builder_.CreateGEP(element, start, index(address - outer));
  });
}

Value* Addresses::guarded_pointer(Value* base, llvm::Type* element, const Access& access, int lanes,
                                  const std::function<Value*(int64_t)>& substitute) {
  size_t level = level_of(access.guards);
  Index inner = access.address - access.address.offset() - outer_part(access.address, level + 1);
  if (!inner.within(largest_substitute)) {
    inner = 0;
    level = std::max(level, level_of(access.address));
  }
  const Index start = access.address - inner;
  Value* outside = substitute(inner.range().max + shared_reach + lanes);
  std::vector<Choice>& choices = levels_[level].choices[{base, start - start.offset(), 0}];
  auto choice = std::ranges::find_if(choices, [&](const Choice& made) {
    return made.outside == outside && made.guards == access.guards &&
           Index(start.offset() - made.offset).within(shared_reach);
  });
  if (choice == choices.end()) {
    Value* chosen = at_level(level, [&] {
      Value* holds = test(access.guards);
      return builder_.CreateSelect(holds, pointer(base, element, start), outside);
    });
    choice = choices.insert(choice, {access.guards, start.offset(), outside, chosen});
  }
  Value* moved = inner.is_constant() ? choice->pointer : builder_.CreateGEP(element, choice->pointer, index(inner));
  return builder_.CreateGEP(element, moved, index(start.offset() - choice->offset));
}

}  // namespace nt::cpu
