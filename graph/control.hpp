// What a graph does besides its stages: branches, loops, routines, and sizes that only the data can tell.
//
// Passes know nothing of these. What an operation reads is a stage that is kept in memory, as an output is, and what
// it gives is a tensor with no definition, as an input is.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "graph/expr/expr.hpp"
#include "routines/routines.hpp"

namespace nt {

class Graph;

/// A step that is no kernel.
struct Control {
  enum class Kind : uint8_t {
    count,        ///< Gives the size in `slots` the value of the one input, an int64.
    assign,       ///< Gives the sizes in `slots` the `values`, all at once.
    require,      ///< Fails, with `text`, unless the two `values` are equal.
    jump_unless,  ///< Goes on at `target`, unless the one value is positive.
    routine,      ///< The `values` are its arguments.
  };
  Kind kind = Kind::count;
  std::vector<int> inputs, outputs;  ///< Tensors.
  std::vector<int> slots;
  Shape values;
  int target = 0;  ///< The number of a part of its operation. In a Partition, that of a step.
  Routine routine = Routine::rank;
  std::string text;
};

/// A control, or a stage by its id.
using Action = std::variant<int, Control>;

/// Actions that run in order, after all that they read has been computed.
struct Part {
  int region = 0;
  std::vector<Action> actions;
};

/// Its parts run in order, except where they jump.
struct Operation {
  int region = 0;
  std::vector<Part> parts;
  std::vector<int> results;  ///< The tensors that it writes.
  std::vector<int> slots;    ///< The sizes that it sets.
};

/// Stages that run together: the whole graph, which is region 0, an arm of a branch, or a loop's body.
struct Region {
  int parent = -1;
  Extent repeats = 1;          ///< How often it typically runs for each run of its parent.
  std::vector<Action> checks;  ///< They run whenever it does, though nothing reads them.
};

/// A dimension that gets its value in the course of a run. Its slot comes after those that the inputs give.
struct CountedSize {
  Dimension dimension;
  Extent typical;          ///< In terms of earlier dimensions.
  std::string origin;      ///< For messages: "the length of the result of node "n" (Range)".
  bool is_capped = false;  ///< Nothing bounds it, so --max-count sets its capacity.
};

struct ControlFlow {
  std::vector<Operation> operations;
  std::vector<Region> regions{1};
  std::vector<CountedSize> sizes;

  int region = 0;     ///< Where new stages go.
  std::string place;  ///< The model's node that is being imported.
  std::optional<int64_t> max_count;
  /// The values that have been made sizes, each with the region in which that was done.
  std::vector<std::tuple<Expr, Extent, int>> counts;

  bool encloses(int outer, int inner) const;
  /// The innermost region that encloses both.
  int common_region(int a, int b) const;
};

/// What a stage or an action needs before it can run.
struct Needs {
  std::vector<int> tensors;
  std::vector<int> slots;
};

void add_needs(const Shape& shape, Needs& needs);
void add_needs(const Graph& graph, const Action& action, Needs& needs);

/// Finds the operation that gives a tensor or a size.
class Makers {
 public:
  explicit Makers(const ControlFlow& control);
  /// Those that give any of these.
  std::vector<int> of(const Needs& needs) const;

 private:
  std::map<int, int> by_tensor_, by_slot_;
};

struct Reach {
  std::set<int> tensors, operations, slots;
};

/// All that is needed to meet these needs, and they themselves.
Reach reach_of(const Graph& graph, Needs needs);
/// The quoted names of the inputs among them.
std::vector<std::string> inputs_among(const Graph& graph, const Reach& reach);

}  // namespace nt
