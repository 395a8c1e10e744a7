// Lowers a stage whose points are computed by single threads or by teams.
#include <algorithm>

#include "graph/expr/rewrite.hpp"
#include "opsched/gpu/lower/phase_builder.hpp"
#include "opsched/gpu/plan/resources.hpp"

namespace nt::gpu {
namespace {

/// A window is written out, so that rows share their loads, unless that takes more statements than this.
constexpr int64_t most_written_steps = 49, most_written_terms = 400;
/// Enough loads in flight to hide much of their latency.
constexpr int64_t loop_unroll = 8;
/// Partial results that one thread reads from shared memory between two barriers.
constexpr int widest_fan = 16;

class PointLowering {
 public:
  PointLowering(PhaseBuilder& builder, const StageInBlock& part)
      : builder_(builder),
        part_(part),
        tiling_(*part.stage.points()),
        reduction_(tiled_reduction(part.body)),
        teams_(tiling_.threads / tiling_.team),
        columns_(tiling_.along_terms ? 1 : tiling_.lanes),
        member_(tiling_.along_terms ? Index(builder.thread()) % tiling_.team : Index(builder.thread()) / teams_) {}

  void run() {
    const StagePlan& stage = part_.stage;
    const Index team =
        tiling_.along_terms ? Index(builder_.thread()) / tiling_.team : Index(builder_.thread()) % teams_;
    const auto [rows, columns] = tile_counts(stage);
    if (reduction_) sums_ = builder_.registers("sums", reduction_.type(), {tiling_.rows, tiling_.lanes});
    if (stage.block_rows == 0) {
      const Shape tiles{stage.axes[0].count(), rows, columns};
      const Index tile = Index(builder_.block()) * teams_ + team;
      const Indices at = split_position(tile, tiles);
      return compute({at[0], at[1] * tiling_.rows, at[2] * columns_}, in_range(tile, size_of(tiles)));
    }
    const Extent tiles = stage.block_rows * columns;
    builder_.loop(ceil_div(tiles, teams_), reduction_ ? 1 : loop_unroll, [&, columns = columns](const Index& pass) {
      const Index tile = pass * teams_ + team, row = part_.first_row + tile / columns % stage.block_rows;
      compute({part_.batch, row, tile % columns * columns_},
              both(in_range(tile, tiles), in_range(row, stage.axes[1].count())));
    });
  }

 private:
  Expr sum(const Index& row, const Index& lane) const { return load(sums_, {row, lane}); }

  void compute(const Indices& corner, const Expr& exists) {
    if (reduction_) {
      const Var lane = fresh_var(tiling_.lanes);
      for (int row = 0; row < tiling_.rows; ++row) {
        builder_.store(sums_, {row, lane}, identity_of(reduction_->reducer, reduction_.type()), lane);
      }
      builder_.when(exists, [&] { accumulate(corner); });
      combine();
    }
    builder_.when(both(exists, in_range(member_, 1)), [&] {
      const std::optional<Detour>& detour = part_.stage.detour;
      if (!detour) return store_tile(corner);
      const Expr test = substitute(detour->test, bind_vars(part_.stage.axes, corner));
      builder_.when(test, [&] { take_detour(corner); });
      builder_.when(nt::apply(Op::bit_not, {test}), [&] { store_tile(corner); });
    });
  }

  void if_row_exists(const Index& row, const PhaseBuilder::Body& body) {
    const Extent rows = part_.stage.axes[1].count();
    rows % tiling_.rows == 0 ? body() : builder_.when(in_range(row, rows), body);
  }

  void store_tile(const Indices& corner) {
    for (int row = 0; row < tiling_.rows; ++row) {
      const Var lane = fresh_var(columns_);
      if_row_exists(corner[1] + row, [&] {
        part_.finish(builder_, {corner[0], corner[1] + row, corner[2] + lane}, reduction_ ? sum(row, lane) : Expr(),
                     lane);
      });
    }
  }

  /// In a loop over the rows, which keeps the code short.
  void take_detour(const Indices& corner) {
    StageInBlock other = part_;
    other.body = part_.stage.detour->body;
    builder_.loop(tiling_.rows, 1, [&](const Index& row) {
      const Var lane = fresh_var(columns_);
      if_row_exists(corner[1] + row,
                    [&] { other.finish(builder_, {corner[0], corner[1] + row, corner[2] + lane}, {}, lane); });
    });
  }

  void accumulate(const Indices& corner) {
    const Var& terms = reduction_->axes[0];
    const int width = tiling_.along_terms ? tiling_.lanes : 1;
    const Extent vectors = terms.count() / width, steps = ceil_div(vectors, tiling_.team);
    const auto step = [&](const Index& number) {
      const Index vector = number * tiling_.team + member_;
      builder_.when(in_range(vector, vectors), [&] {
        for (int row = 0; row < tiling_.rows; ++row) {
          const Var lane = fresh_var(tiling_.lanes);
          Bindings point =
              bind_vars(part_.stage.axes, {corner[0], corner[1] + row, corner[2] + (width > 1 ? Index() : lane)});
          point.emplace_back(terms, vector * width + (width > 1 ? lane : Index()));
          const Expr term = substitute(reduction_->args[0], point);
          const bool fuses = reduction_->reducer == Reducer::sum && term->op == Op::mul;
          builder_.store(sums_, {row, lane},
                         fuses ? nt::apply(Op::fma, {term->args[0], term->args[1], sum(row, lane)})
                               : nt::apply(combiner(reduction_->reducer), {sum(row, lane), term}),
                         lane);
        }
      });
    };
    if (steps.varies() || steps > most_written_steps || steps * tiling_.rows * tiling_.lanes > most_written_terms) {
      return builder_.loop(steps, std::max<int64_t>(loop_unroll / tiling_.rows, 1), step);
    }
    for (int64_t number = 0; number < steps; ++number) step(number);
  }

  /// Leaves each team's results with its first member.
  void combine() {
    const Op op = combiner(reduction_->reducer);
    const auto each_sum = [&](const std::function<void(const Index&, const Index&)>& visit) {
      builder_.unrolled(tiling_.rows, [&](const Index& row) {
        builder_.unrolled(columns_, [&](const Index& column) { visit(row, column); });
      });
    };
    for (int lane = columns_; lane < tiling_.lanes; ++lane) {
      each_sum([&](const Index& row, const Index&) {
        builder_.store(sums_, {row, 0}, nt::apply(op, {sum(row, 0), sum(row, lane)}));
      });
    }
    int spacing = 1;
    for (; tiling_.shuffles && tiling_.along_terms && spacing < std::min(tiling_.team, warp_threads); spacing *= 2) {
      each_sum(
          [&](const Index& row, const Index& column) { builder_.add({Shuffle{{sums_, {row, column}}, op, spacing}}); });
    }
    if (spacing == tiling_.team) return;
    const Tensor shared = builder_.declare(
        {"partial", {0, DType::f32, {tiling_.rows, columns_, tiling_.threads}}, Buffer::Home::shared, part_.scratch});
    const Index thread = builder_.thread();
    while (spacing < tiling_.team) {
      const int fan = std::min(tiling_.team / spacing, widest_fan),
                stride = spacing * (tiling_.along_terms ? 1 : teams_);
      builder_.barrier();
      each_sum([&](const Index& row, const Index& column) {
        builder_.store(shared, {row, column, thread}, sum(row, column));
      });
      builder_.barrier();
      spacing *= fan;
      builder_.when(in_range(member_ % spacing, 1), [&] {
        builder_.unrolled(fan - 1, [&](const Index& other) {
          each_sum([&](const Index& row, const Index& column) {
            const Expr theirs = load(shared, {row, column, (thread + (other + 1) * stride) % tiling_.threads});
            builder_.store(sums_, {row, column}, nt::apply(op, {sum(row, column), theirs}));
          });
        });
      });
    }
  }

  PhaseBuilder& builder_;
  const StageInBlock& part_;
  const PointTiling& tiling_;
  Expr reduction_;
  int teams_;    ///< In a block.
  int columns_;  ///< Of a team's tile.
  Index member_;
  Tensor sums_;
};

}  // namespace

void lower_points(PhaseBuilder& builder, const StageInBlock& part) { PointLowering(builder, part).run(); }

}  // namespace nt::gpu
