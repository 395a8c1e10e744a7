#include "opsched/cpu/plan/borders.hpp"

#include <algorithm>

namespace nt::cpu {
namespace {

/// Each tap repeats the code of the loops inside it.
constexpr int64_t most_peeled_taps = 3;

/// A window that slides along one axis of the stage, and past the ends of its tensor.
struct PaddedWindow {
  Var axis;
  Var taps;
  int64_t tile = 1;  ///< Along the axis.
  Index index;
  int64_t extent = 0;  ///< Of the tensor.
};

std::vector<PaddedWindow> padded_windows(const StagePlan& stage, const Expr& reduction) {
  std::vector<PaddedWindow> windows;
  for (const Expr& load : silencing_loads(stage, reduction)) {
    for (int d = 0; d < load->tensor.rank(); ++d) {
      const Index& index = load->indices[d];
      const auto moves_it = [&](const Var& var) { return index.stride(var).value_or(0) != 0; };
      const auto axis = std::ranges::find_if(stage.axes, moves_it);
      const auto taps = std::find_if(reduction->axes.begin(), reduction->axes.end() - 1, moves_it);
      if (index.within(load->tensor.shape[d]) || index.terms().size() != 2) continue;
      if (axis == stage.axes.end() || taps == reduction->axes.end() - 1) continue;
      windows.push_back({*axis, *taps, stage.tile[axis - stage.axes.begin()], index, load->tensor.shape[d].capacity()});
    }
  }
  return windows;
}

bool is_peeled(const PaddedWindow& window) {
  return window.tile >= window.axis.extent && window.taps.extent <= most_peeled_taps;
}

}  // namespace

std::vector<Expr> silencing_loads(const StagePlan& stage, const Expr& reduction) {
  const Expr& term = stage.is_group(reduction->args[0]) ? reduction->args[0]->args[0] : reduction->args[0];
  if (gives_position(reduction->reducer) || has_lookup(term)) return {};
  const bool is_product = reduction->reducer == Reducer::sum && term->op == Op::mul;
  std::vector<Expr> loads = is_product ? term->args : std::vector{term};
  for (Expr& factor : loads) {
    if (is_product && factor->op == Op::cast) factor = Expr(factor->args[0]);
  }
  std::erase_if(loads, [&](const Expr& load) {
    return load->op != Op::load || !(load->args[0] == identity_of(reduction->reducer, load.type()));
  });
  return loads;
}

bool peels_taps(const StagePlan& stage, const Expr& reduction, const Var& taps) {
  return stage.is_group(reduction->args[0]) &&
         std::ranges::any_of(padded_windows(stage, reduction),
                             [&](const PaddedWindow& window) { return window.taps == taps && is_peeled(window); });
}

double unskipped_share(const StagePlan& stage, const Expr& reduction) {
  double share = 1;
  if (!stage.is_group(reduction->args[0])) return share;
  for (const PaddedWindow& window : padded_windows(stage, reduction)) {
    if (window.tile > 1 && !is_peeled(window)) continue;
    const int64_t step = *window.index.stride(window.axis);
    int64_t inside = 0;
    for (int64_t tap = 0; tap < window.taps.extent; ++tap) {
      const int64_t first = window.index.offset() + tap * *window.index.stride(window.taps);
      for (int64_t point = 0; point < window.axis.extent; ++point) {
        inside += first + point * step >= 0 && first + point * step < window.extent ? 1 : 0;
      }
    }
    share *= static_cast<double>(inside) / static_cast<double>(window.taps.extent * window.axis.extent);
  }
  return share;
}

}  // namespace nt::cpu
