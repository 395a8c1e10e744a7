// Follows a graph back from some tensors: expands calls, takes the branches that constants choose, unrolls loops, and
// hands every other node to its operator.
#pragma once

#include <deque>

#include "frontend/expansion.hpp"
#include "frontend/tensorflow/checks.hpp"
#include "frontend/tensorflow/node.hpp"

namespace nt::tensorflow {

/// The operators that the walker handles itself.
std::vector<std::string_view> control_operators();

class Walker {
 public:
  using Feeds = std::map<Reference, Value>;
  struct Operators {
    std::function<bool(std::string_view op)> knows;
    /// An InputError from it becomes a Problem.
    std::function<Values(const NodeDef&, Values)> apply;
  };

  Walker(const Model& model, Graph& graph, Operators operators)
      : model_(model), graph_(graph), operators_(std::move(operators)) {}

  /// The values of tensors of the main graph, after the nodes named in `effects` have run too. A fed tensor's own node
  /// is not looked at.
  Values walk(const Feeds& feeds, const std::vector<Reference>& wanted, const std::vector<std::string>& effects = {});
  /// A value that fails with this message if it is needed.
  Value failure(std::string message);
  /// The problems of the checks that failed or could not be imported. They matter though no output depends on them.
  const Values& failed_checks() const { return failed_checks_; }

 private:
  class Frame;
  /// `status` is dead or has a problem, or else the outputs stand.
  struct Result {
    Values outputs;
    Value status;
  };

  Result run(const NodeDef& node, Values inputs, const Values& controls);
  /// Runs an Assert that TensorFlow 1 has put behind a Switch, whose inputs are given.
  void assert_behind_switch(const NodeDef& node, const Value& data, const Value& predicate, bool side);
  void note_check(const Value& status);
  Result branch(Node& node);
  Result run_live(const NodeDef& node, Values inputs);
  Result call(const std::string& name, const Values& arguments);
  Result walk_function(const Function& function, const Values& arguments, const std::vector<Reference>& wanted,
                       const std::vector<std::string>& effects);
  /// Whether the result of a loop's condition is true.
  bool holds(const Values& test) const;
  Result loop(Node& node);
  /// How many more trips a loop makes, up to `most`. It imports only what the condition depends on.
  int64_t count_trips(Node& node, Values state, int64_t most);
  /// One value that stands for all their problems, and has none if they have none.
  Value join(const Values& values, Problem own = {});

  const Model& model_;
  Graph& graph_;
  Operators operators_;
  std::deque<Problem> problems_;
  Values failed_checks_;
  Guard guard_;
  int depth_ = 0;
  Expansion expansion_;
};

/// Throws one InputError that lists every unsupported operator behind the values, or else gives their first fault.
void require_no_problem(const Values& values);

}  // namespace nt::tensorflow
