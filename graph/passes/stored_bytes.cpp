#include "graph/passes/stored_bytes.hpp"

#include <algorithm>
#include <cmath>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// A cast, a subtraction and a scaling, with a few views of constants between them.
constexpr int most_dequantising_stages = 6;

bool is_literal_zero(const Expr& expr) { return expr->op == Op::constant && expr->real == 0 && expr->integer == 0; }

bool is_plain(const StoredBytes& bytes) { return !bytes.scale && is_literal_zero(bytes.zero); }

Expr flipped(const Expr& bytes) {
  return bytes->op == Op::select ? select(bytes->args[0], flipped(bytes->args[1]), flipped(bytes->args[2]))
                                 : other_sign(bytes);
}

StoredBytes scaled(StoredBytes bytes, const Expr& factor) {
  bytes.scale = bytes.scale ? bytes.scale * factor : factor;
  return bytes;
}

/// Whether the choice of zero may be there to hide a scale that is not finite, as a guard against a division by zero
/// is. Padding hides nothing of a scale that is a constant, or that all elements share.
bool may_hide(const Dataflow& flow, const Expr& condition, const Expr& scale) {
  if (scale->op == Op::constant) return !std::isfinite(scale->real);
  const auto varies = [&](const Expr& load) {
    return !flow.graph.is_constant(load->tensor) && capacity_of(load->tensor.shape) > 1;
  };
  return !loaded_tensors(condition).empty() || std::ranges::any_of(find_all(scale, Op::load), varies);
}

std::optional<StoredBytes> find_within(const Dataflow& flow, const Expr& value, int stages_left) {
  const auto find = [&](const Expr& part) { return find_within(flow, part, stages_left); };
  const DType type = value.type();
  if (is_byte(type)) return StoredBytes{value, integer_constant(type, 0)};
  if (type != DType::i32 && type != DType::f32) return std::nullopt;
  std::optional<StoredBytes> found;
  switch (value->op) {
    case Op::load: {
      const auto live = flow.stages.find(value->tensor.id);
      const Stage* stage = live != flow.stages.end() ? &live->second : nullptr;
      if (flow.graph.is_constant(value->tensor)) stage = flow.graph.stage(value->tensor.id);
      if (stage == nullptr || stages_left == 0 || has_reduction(stage->body)) return std::nullopt;
      return find_within(flow, inline_load(*stage, value), stages_left - 1);
    }
    case Op::cast: found = find(value->args[0]); return found && !found->scale ? found : std::nullopt;
    case Op::sub: {
      if (found = find(value->args[0]); !found || !is_plain(*found)) return std::nullopt;
      const Expr& subtracted = value->args[1];
      const DType stored = found->stored.type();
      if (subtracted->op == Op::constant) {
        found->zero = cast(stored, subtracted);
        return cast(type, found->zero) == subtracted ? found : std::nullopt;
      }
      const std::optional<StoredBytes> zero = find(subtracted);
      if (!zero || !is_plain(*zero) || zero->stored.type() != stored) return std::nullopt;
      found->zero = zero->stored;
      return found;
    }
    case Op::mul:
      for (const int which : {0, 1}) {
        if (type == DType::f32 && (found = find(value->args[which]))) return scaled(*found, value->args[1 - which]);
      }
      return std::nullopt;
    case Op::div:
      if (type != DType::f32 || !std::isnormal(value->args[1]->real) || !(found = find(value->args[0]))) return {};
      return scaled(*found, constant_like(value, 1) / value->args[1]);
    case Op::select:
      if (!is_literal_zero(value->args[2]) || !(found = find(value->args[1]))) return std::nullopt;
      if (found->scale && may_hide(flow, value->args[0], found->scale)) return std::nullopt;
      found->stored = select(value->args[0], found->stored, found->zero);
      return found;
    default: return std::nullopt;
  }
}

}  // namespace

StoredBytes StoredBytes::as(DType type) const {
  return stored.type() == type ? *this : StoredBytes{flipped(stored), flipped(zero), scale};
}

std::optional<StoredBytes> find_stored_bytes(const Dataflow& flow, const Expr& value) {
  return find_within(flow, value, most_dequantising_stages);
}

}  // namespace nt
