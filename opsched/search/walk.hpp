// The moves of the policies that walk from measured points to their neighbours.
#pragma once

#include "opsched/search/policy.hpp"

namespace nt {

/// A random measured point, with probability exp(-0.5 × (its time - best) / best), and otherwise the best.
SearchPoint walk_start(Exploration& exploration);

/// A direction moves one knob a step up or down.
inline int direction_count(const SearchPoint& point) { return 2 * static_cast<int>(point.at.size()); }

/// The neighbour in that direction, if it is legal and has not been tried.
std::optional<Rated> untried_neighbour(const Exploration& exploration, SearchPoint point, int direction);

/// The best legal point of a sample from the sketch, improved on the analytic cost.
std::optional<Rated> entry_point(Exploration& exploration, int sketch);
/// Claims an entry point for each sketch that has had no trial: no step leads from one sketch to another.
void claim_entry_points(Exploration& exploration, size_t count, std::vector<Rated>& batch);

}  // namespace nt
