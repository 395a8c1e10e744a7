// Grid search: every point in turn, counting like an odometer that starts at the first incumbent's values.
#include <algorithm>

#include "opsched/search/policy.hpp"

namespace nt {
namespace {

constexpr int most_refills = 128;
constexpr int points_per_refill = 32;

class GridSearch final : public SearchPolicy {
 public:
  explicit GridSearch(Exploration& exploration) : state_(exploration) {
    const Schedule origin = state_.landscape.schedule(state_.best);
    for (int sketch = 0; sketch < state_.landscape.sketch_count(); ++sketch) {
      const SearchPoint corner{sketch, std::vector<int>(state_.landscape.knobs(sketch).size())};
      starts_.push_back(state_.landscape.moved(corner, origin.knobs));
    }
    cursors_.assign(starts_.begin(), starts_.end());
  }

  void propose(size_t count, std::vector<Rated>& batch) override {
    for (int refills = 0; batch.size() < count && !exhausted() && refills < most_refills;) {
      if (waiting_.empty()) {
        refill();
        ++refills;
      } else {
        state_.claim(waiting_.front(), batch);
        waiting_.pop_front();
      }
    }
  }

  bool exhausted() const override { return cursors_.empty() && waiting_.empty(); }

 private:
  /// The sketches take turns.
  void refill() {
    std::vector<SearchPoint> points;
    while (points.size() < points_per_refill && !cursors_.empty()) {
      SearchPoint cursor = points.emplace_back(cursors_.front());
      cursors_.pop_front();
      if (advance(cursor)) cursors_.push_back(cursor);
    }
    std::ranges::move(state_.untried(points), std::back_inserter(waiting_));
  }

  /// False once it is back at its start.
  bool advance(SearchPoint& cursor) const {
    for (size_t k = 0; k < cursor.at.size(); ++k) {
      cursor.at[k] = (cursor.at[k] + 1) % static_cast<int>(state_.landscape.knobs(cursor.sketch)[k].values.size());
      if (cursor.at[k] != starts_[cursor.sketch].at[k]) return true;
    }
    return false;
  }

  Exploration& state_;
  std::vector<SearchPoint> starts_;
  std::deque<SearchPoint> cursors_;
  std::deque<Rated> waiting_;
};

}  // namespace

std::unique_ptr<SearchPolicy> grid_policy(Exploration& exploration) {
  return std::make_unique<GridSearch>(exploration);
}

}  // namespace nt
