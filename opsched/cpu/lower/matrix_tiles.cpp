#include "opsched/cpu/lower/matrix_tiles.hpp"

#include "graph/base/error.hpp"

namespace nt::cpu {
namespace {

/// Of the eight tile registers, the first four hold sums, the next two data, and the last two weights.
constexpr int first_data_tile = 4, first_weight_tile = 6;

class MatrixTileLowering {
 public:
  MatrixTileLowering(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage, const Box& box)
      : builder_(builder),
        evaluator_(builder, storage, 1, false, {}),
        storage_(storage),
        stage_(stage),
        box_(box),
        rows_(static_cast<int>(box[0].extent / tile_rows)),
        columns_(static_cast<int>(box[1].extent / tile_rows)) {}

  void run() {
    for_each_tile([&](int row, int column) { emit(Kind::tile_zero, {sums_tile(row, column)}); });
    nest({{stage_.group, 0}});
    const Expr result = load(stage_.tensor, stage_.store);
    for_each_tile([&](int row, int column) {
      emit(Kind::tile_store, {sums_tile(row, column)}, access(result, row, column, {}, row_stride(result)));
    });
  }

 private:
  using Kind = Instruction::Kind;

  static int sums_tile(int row, int column) { return 2 * row + column; }
  int64_t row_stride(const Expr& load) const { return storage_[load->tensor.id].strides[0]; }

  void for_each_tile(const std::function<void(int, int)>& use) const {
    for (int row = 0; row < rows_; ++row) {
      for (int column = 0; column < columns_; ++column) use(row, column);
    }
  }

  void emit(Kind kind, std::array<int, 3> tiles, Access place = {}) {
    builder_.effect({.kind = kind, .access = std::move(place), .dot = *stage_.dot, .tiles = tiles});
  }

  Access access(const Expr& load, int row, int column, Bindings step, int64_t stride) {
    step.emplace_back(stage_.axes[0], box_[0].start + row * tile_rows);
    step.emplace_back(stage_.axes[1], box_[1].start + column * tile_rows);
    std::optional<Access> found = evaluator_.locate(load->tensor, load->indices, {step});
    ensure(found && found->guards.empty(), "a matrix tile may lie outside its tensor");
    found->lane_stride = stride;
    return *found;
  }

  /// `step` has the group, and then the reduction's axes whose loops are open.
  void nest(Bindings step) {
    const std::vector<Var>& axes = stage_.body->axes;
    if (step.size() > axes.size()) return multiply(step);
    const Var& axis = axes[step.size() - 1];
    const int64_t stride = step.size() == axes.size() ? tile_rows : 1;
    const Var trip = fresh_var(axis.extent / stride);
    step.emplace_back(axis, Index(trip) * stride);
    builder_.loop(trip, trip.extent, [&] { nest(step); });
  }

  void multiply(const Bindings& step) {
    const std::vector<Expr> loads = find_all(stage_.body, Op::load);
    for_each_tile([&](int row, int column) {
      const int data = first_data_tile + row, weights = first_weight_tile + column;
      if (column == 0) emit(Kind::tile_load, {data}, access(loads[0], row, column, step, row_stride(loads[0])));
      if (row == 0)
        emit(Kind::tile_load, {weights}, access(loads[1], row, column, step, tile_rows * stage_.dot->group));
      emit(Kind::tile_dot, {sums_tile(row, column), data, weights});
    });
  }

  BlockBuilder& builder_;
  Evaluator evaluator_;
  const std::vector<Storage>& storage_;
  const StagePlan& stage_;
  const Box& box_;
  int rows_, columns_;
};

}  // namespace

void lower_matrix_tiles(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage,
                        const Box& box) {
  ensure(box[0].extent % tile_rows == 0 && box[1].extent % tile_rows == 0, "a matrix tile is not whole");
  MatrixTileLowering(builder, storage, stage, box).run();
}

}  // namespace nt::cpu
