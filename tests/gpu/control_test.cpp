// Loops, routines and counts on both kinds of GPU, through the C API.
#include "graph/ops/control.hpp"
#include "compile/compile.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "runtime/error.hpp"
#include "runtime/format/container.hpp"
#include "tests/gpu/device_test.hpp"
#include "tests/support/files.hpp"

namespace nt::testing {
namespace {

/// Takes the positive elements of x, and doubles them until one is 100 or more. It gives them after each doubling, as
/// (element, doubling).
Graph doubling_graph() {
  using namespace ops;
  Graph graph;
  graph.control.max_count = 6;
  const Tensor x = graph.input("x", DType::f32, {4});
  const auto is_small = [&](const Tensor& values) {
    return reduce_axes(graph, values, {0},
                       {.reducer = Reducer::max, .after = [](const Expr& v) { return below(v, 100); }});
  };
  const Tensor positive = gather(graph, x, nonzero_positions(graph, map(graph, "", x, relu)), 0);
  const Trip all = run_loop(graph, {.goes_on = is_small(positive), .carried = {positive}},
                            [&](const Extent&, const std::vector<Tensor>& carried) {
                              const Tensor twice = map(graph, "", carried[0], [](const Expr& v) { return v * 2; });
                              return Trip{{twice}, {twice}, is_small(twice)};
                            });
  graph.output("y", transpose(graph, all.scanned[0], {1, 0}));
  return graph;
}

class GpuControls : public DeviceTest {
 protected:
  std::string write_doubling_model() {
    const Partition parts = partition(doubling_graph());
    write_model(parts, build_kernels(parts.kernels, target_, nullptr, {.target = target_.name}, builder_),
                folder_ / "m.ntm");
    return folder_ / "m.ntm";
  }

  Folder folder_;
};

TEST_P(GpuControls, AResultHasTheShapeThatItsDataGivesIt) {
  nettune_model* model = nullptr;
  nettune_context* context = nullptr;
  ASSERT_EQ(nettune_model_load(write_doubling_model().c_str(), &model), NETTUNE_OK) << nettune_last_error();
  ASSERT_EQ(nettune_context_create(model, 0, &context), NETTUNE_OK);
  std::vector<float> x, y(24);
  std::array<int64_t, 2> room{}, found{};
  const auto run = [&](std::vector<float> values) {
    x = std::move(values);
    const int64_t length = 4;
    const nettune_tensor input{x.data(), &length, 1, NETTUNE_FLOAT32, NETTUNE_HOST};
    EXPECT_EQ(nettune_context_output_shape(context, &input, 1, 0, room.data()), NETTUNE_OK);
    const nettune_tensor output{y.data(), room.data(), 2, NETTUNE_FLOAT32, NETTUNE_HOST};
    const nettune_status status = nettune_context_run(context, &input, 1, &output, 1);
    EXPECT_EQ(nettune_context_result_shape(context, 0, found.data()), NETTUNE_OK);
    return status;
  };
  EXPECT_EQ(run({1, 0, 0, 0}), NETTUNE_INVALID_ARGUMENT);
  EXPECT_TRUE(contains(nettune_last_error(), "--max-count"));
  ASSERT_EQ(run({-1, 20, 0, 3}), NETTUNE_OK) << nettune_last_error();
  EXPECT_EQ(room, (std::array<int64_t, 2>{4, 6}));
  EXPECT_EQ(found, (std::array<int64_t, 2>{2, 3}));
  EXPECT_EQ(std::vector(y.begin(), y.begin() + 6), (std::vector<float>{40, 80, 160, 6, 12, 24}));
  ASSERT_EQ(run({500, 1, 1, 0}), NETTUNE_OK);
  EXPECT_EQ(found, (std::array<int64_t, 2>{3, 0}));
  nettune_context_free(context);
  nettune_model_free(model);
}

TEST_P(GpuControls, AControlThatIsInconsistentIsRefused) {
  using namespace runtime;
  using Kind = ControlInfo::Kind;
  const ModelFile file = open_model_file(write_doubling_model());
  const auto refusal = [&](Kind kind, void (*spoil)(Step&)) {
    Manifest manifest = file.manifest;
    spoil(*std::ranges::find_if(manifest.steps,
                                [&](const Step& step) { return step.control && step.control->kind == kind; }));
    return message_of<Error>([&] { decode_manifest(encode_manifest(manifest), std::ssize(file.weights)); });
  };
  EXPECT_TRUE(contains(refusal(Kind::jump_unless, [](Step& s) { s.control->target = 1000; }), "a jump leaves"));
  EXPECT_TRUE(contains(refusal(Kind::count, [](Step& s) { s.control->slots[0] = 1000; }), "names no count"));
  EXPECT_TRUE(contains(refusal(Kind::count, [](Step& s) { s.operands[0].bytes = 4; }), "no int64"));
  EXPECT_TRUE(contains(refusal(Kind::assign, [](Step& s) { s.control->values.pop_back(); }), "wrong number"));
  EXPECT_TRUE(contains(refusal(Kind::routine, [](Step& s) { s.operands.pop_back(); }), "wrong number"));
  EXPECT_TRUE(contains(refusal(Kind::routine, [](Step& s) { s.operands[2].space = Location::Space::input; }),
                       "outside the arena"));
}

INSTANTIATE_TEST_SUITE_P(On, GpuControls, ::testing::Values("opencl", "fp32"), device_name);

}  // namespace
}  // namespace nt::testing
