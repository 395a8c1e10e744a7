// The terms of a reduction that padding lets a tile skip.
#pragma once

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

/// The loads whose padding makes a term leave the result as it is, as a factor of zero does. Such terms are skipped.
std::vector<Expr> silencing_loads(const StagePlan& stage, const Expr& reduction);

/// Whether the dot products of each tap along this axis get code of their own. They do where a tile spans the image,
/// since it is then known when compiling which of its points meet padding.
bool peels_taps(const StagePlan& stage, const Expr& reduction, const Var& taps);

/// The share of a reduction's dot products that are left when those of padding are skipped.
double unskipped_share(const StagePlan& stage, const Expr& reduction);

}  // namespace nt::cpu
