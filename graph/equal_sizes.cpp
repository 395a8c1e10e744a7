// What a model requires of its sizes. A run checks a requirement, unless the ranges show that no run can meet it, or
// that it leaves a dimension only one value.

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/graph.hpp"

namespace nt {
namespace {

/// The search for the values that meet a requirement gives up after this many ranges.
constexpr int most_ranges_tried = 200;

/// Up to two values of the dimension at which the gap can be 0; nothing if the search gives up. Runs in which another
/// dimension is 0 are left out, because empty tensors agree in size whatever else differs.
std::optional<std::vector<int64_t>> values_that_close(const Extent& gap, const Dimension& dimension) {
  std::vector<int64_t> values;
  std::vector<Range> pending{{dimension.least, dimension.most}};
  for (int tried = 0; !pending.empty() && values.size() < 2; ++tried) {
    if (tried == most_ranges_tried) return std::nullopt;
    const Range range = pending.back();
    pending.pop_back();
    const Extent narrowed = gap.with([&](Dimension each) {
      const bool is_it = each.slot == dimension.slot;
      each.least = is_it ? range.min : std::max<int64_t>(each.least, 1);
      if (is_it) each.most = each.typical = range.max;
      return Extent(each);
    });
    if (narrowed.least() > 0 || narrowed.most() < 0) continue;
    if (range.min == range.max) {
      values.push_back(range.min);
    } else {
      const int64_t middle = (range.min + range.max) / 2;
      pending.insert(pending.end(), {{middle + 1, range.max}, {range.min, middle}});
    }
  }
  return values;
}

}  // namespace

std::optional<Extent> Graph::require_equal(const Extent& a, const Extent& b) {
  if (a == b) return a;
  const Extent gap = a - b;
  if (gap.least() > 0 || gap.most() < 0) return std::nullopt;
  const auto is_same = [&](const auto& pair) {
    return pair.first - pair.second == gap || pair.second - pair.first == gap;
  };
  const auto text = [&] {
    return fmt::format("{}{}{} and {}", control.place, control.place.empty() ? "" : ": ", a, b);
  };
  if (control.region != 0 || is_counted(gap)) {
    // Only a run that gets this far can tell, and the others need not meet it.
    std::vector<Action>& checks = control.regions[control.region].checks;
    const auto is_it = [&](const Action& check) {
      const Control* other = std::get_if<Control>(&check);
      return other != nullptr && is_same(std::pair(other->values[0], other->values[1]));
    };
    if (std::ranges::none_of(checks, is_it)) {
      checks.emplace_back(Control{.kind = Control::Kind::require, .values = {a, b}, .text = text()});
    }
    if (is_counted(a) != is_counted(b)) return is_counted(a) ? b : a;
  } else if (std::ranges::none_of(equal_sizes_, is_same)) {
    for (const Dimension& dimension : dimensions_in(gap)) {
      const std::optional<std::vector<int64_t>> values = values_that_close(gap, dimension);
      if (!values || values->size() > 1) continue;
      if (values->empty()) return std::nullopt;
      throw InputError(
          fmt::format("this needs {0} to equal {1}, which holds only if {2} is {3}, but {2} is {4}..{5}\n"
                      "  give it that one value with --dim or --shape, or export the model so that it can vary",
                      a, b, dimension.name, values->front(), dimension.least, dimension.most));
    }
    equal_sizes_.emplace_back(a, b);
    equal_size_texts_.push_back(text());
  }
  const auto intricacy = [](const Extent& extent) {
    return std::ranges::count(to_string(extent), '(') + int{extent.varies()};
  };
  return intricacy(b) < intricacy(a) ? b : a;
}

}  // namespace nt
