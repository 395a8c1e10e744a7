#include <gtest/gtest.h>

#include "graph/expr/rewrite.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/passes/passes.hpp"
#include "models/models.hpp"
#include "tests/support/verified.hpp"

namespace nt {
namespace {

using testing::verify;

/// x is t0, the stage t1 is x + 1, and the output t2 is the square of t1.
class TwoStages : public ::testing::Test {
 protected:
  TwoStages() {
    Graph graph;
    x = graph.input("x", DType::f32, {2, 3});
    const Tensor raised = ops::map(graph, "add", x, [](const Expr& v) { return v + constant_like(v, 1); });
    graph.output("y", ops::map(graph, "square", raised, ops::square));
    flow = make_dataflow(graph);
  }

  /// What the verifier says after the change.
  std::string fault(const std::function<void(Dataflow&, LiveStage&, LiveStage&)>& change) const {
    Dataflow broken = flow;
    change(broken, broken.stages.at(1), broken.stages.at(2));
    try {
      verify(broken);
    } catch (const InternalError& error) {
      return error.what();
    }
    return "";
  }

  Tensor x;
  Dataflow flow;
};

/// A pass that makes the first stage read 2x + 3 in place of x, through two new stages. A third is never read.
void insert_stages(Dataflow& flow) {
  const Tensor x = flow.graph.inputs()[0].tensor;
  const auto step = [&](const char* label, const Tensor& from, Op op, double value) {
    return add_stage(flow, label, x.shape,
                     [&](const Indices& i) { return apply(op, {load(from, i), real_constant(x.type, value)}); });
  };
  const Tensor shifted = step("shift", step("double", x, Op::mul, 2), Op::add, 3);
  step("unread", x, Op::mul, 5);
  Stage& first = flow.stages.at(1);
  first.body = replace(first.body, load(x, to_indices(first.axes)), load(shifted, to_indices(first.axes)));
}

std::vector<double> run_calls(const Partition& parts, const Array& input) {
  std::map<int, Array> values{{parts.graph.inputs()[0].tensor.id, input}};
  for (const Call& call : parts.calls) {
    std::vector<Array> operands;
    for (const int id : call.inputs) operands.push_back(values.at(id));
    values[call.output] = interpret(parts.kernels[call.kernel].task, operands);
  }
  return values.at(parts.graph.outputs()[0].tensor.id).reals();
}

TEST_F(TwoStages, AddedStagesRunJustBeforeTheirReaderAndLaterPassesTakeThem) {
  run_pass({"insert_stages", insert_stages}, flow);
  verify(flow);
  EXPECT_EQ(flow.order, (std::vector{3, 4, 1, 2}));
  const Array input = Array::of_reals(DType::f32, {2, 3}, {0, 1, 2, 3, 4, 5});
  const std::vector<double> expected{16, 36, 64, 100, 144, 196};

  // The stages that add 3 and add 1 are one task, with a kernel each.
  Dataflow unfused = flow;
  for (auto& [id, stage] : unfused.stages) stage.is_output = true;
  const Partition apart = partition(unfused, {});
  EXPECT_EQ(apart.tasks.size(), 3);
  EXPECT_EQ(apart.kernels.size(), 4);
  EXPECT_EQ(run_calls(apart, input), expected);

  const Partition fused = partition(flow, {});
  flow.target.emplace();
  for (const Pass& pass : passes()) {
    run_pass(pass, flow);
    verify(flow);
  }
  EXPECT_EQ(fused.calls.size(), 1);
  EXPECT_EQ(run_calls(fused, input), expected);
}

TEST_F(TwoStages, TheVerifierNamesEachKindOfFault) {
  using Change = std::function<void(Dataflow&, LiveStage&, LiveStage&)>;
  const auto reading = [](const Tensor& tensor, const Indices& at) -> Change {
    return [=](Dataflow&, LiveStage& first, LiveStage&) { first.body = load(tensor, at); };
  };
  const Var k = fresh_var(3);
  const std::vector<std::pair<Change, std::string>> cases{
      {reading(flow.stages.at(2).tensor, {0, 0}), "t1 loads a tensor before it is computed"},
      {reading(flow.stages.at(1).tensor, {0, 0}), "t1 loads a tensor before it is computed"},
      {reading({99, DType::f32, {}}, {}), "t1 loads a tensor that nothing computes"},
      {reading({0, DType::f32, {3, 2}}, {0, 0}), "t1 loads a tensor with the wrong shape"},
      {reading(x, {0, k}), "t1 uses a variable that is not its own"},
      {[&](auto&, auto& a, auto&) { a.body = reduce(Reducer::sum, {k}, load(x, {0, k})) + load(x, {1, k}); },
       "t1 uses a variable that is not its own"},
      {[](auto& all, auto&, auto&) { all.stages.erase(1); }, "t2 loads a tensor that nothing computes"},
      {[](auto& all, auto&, auto&) { all.stages.erase(2); }, "no stage computes the output y"},
      {[](auto&, auto& a, auto&) { a.body = cast(DType::f64, a.body); }, "t1 has the wrong type"},
      {[](auto&, auto& a, auto&) { a.axes.pop_back(); }, "t1 has axes that do not match"},
      {[](auto&, auto& a, auto&) { a.axes.pop_back(), a.tensor.shape = {2}; }, "t1 has changed its size"},
      {[](auto&, auto& a, auto&) { std::swap(a.axes[0], a.axes[1]), a.tensor.shape = {3, 2}; },
       "t2 loads a tensor with the wrong shape"},
      {[](auto&, auto&, auto& b) { std::swap(b.axes[0], b.axes[1]), b.tensor.shape = {3, 2}; }, "t2 is an output"},
      {[](auto&, auto&, auto& b) { b.task_output = 1; }, "t2 is an output"},
      {[](auto&, auto& a, auto&) { a.task_output = 7; }, "t2 loads a tensor that stays inside another task"}};
  EXPECT_EQ(fault([](auto&, auto&, auto&) {}), "");
  for (const auto& [change, words] : cases)
    EXPECT_NE(fault(change).find(words), std::string::npos) << words << ": " << fault(change);
}

TEST_F(TwoStages, PrintsItsPortsAndStages) {
  EXPECT_EQ(to_string(flow),
            "input t0: float32 2x3 \"x\"\n\n"
            "# add\nt1[i0:2, i1:3] = (t0[i0, i1] + 1)\n\n"
            "# square\nt2[i0:2, i1:3] = (t1[i0, i1] * t1[i0, i1])\n\n"
            "output t2: float32 2x3 \"y\"\n");
}

TEST(Passes, EachLeavesRealNetworksSound) {
  for (const char* name : {"mobilenet-v2", "squeezenet-1.1", "bert-base"}) {
    EXPECT_NO_THROW(testing::verified_partition(build_builtin(name))) << name;
  }
}

TEST(Passes, ATypeThatTheDeviceLacksIsRefusedEvenBetweenOtherTypes) {
  const auto through = [](DType type) {
    Graph graph;
    const auto root = [&](const Expr& v) { return cast(DType::f32, ops::unary(Op::sqrt, cast(type, v))); };
    graph.output("y", ops::map(graph, "root", graph.input("x", DType::f32, {4}), root));
    return prepare(graph);
  };
  EXPECT_EQ(partition(through(DType::f64), {}).calls.size(), 1);
  EXPECT_EQ(partition(through(DType::f32), {.missing_types = {DType::f64}}).calls.size(), 1);
  try {
    partition(through(DType::f64), {.missing_types = {DType::f64}});
    ADD_FAILURE() << "it was accepted";
  } catch (const InputError& error) {
    EXPECT_NE(std::string(error.what()).find("float64 in \"root 4\""), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace nt
