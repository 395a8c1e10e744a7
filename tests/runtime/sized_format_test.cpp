// Formulas, layouts with gaps, and manifests that misdescribe sizes or state.
#include <random>

#include "runtime/error.hpp"
#include "runtime/layout.hpp"
#include "tests/support/sized_model.hpp"

namespace nt::runtime {
namespace {

using namespace nt::testing;
using Op = Formula::Op;

Formula formula_of(Op op, int64_t a, int64_t b) { return {op, 0, {{Op::constant, a}, {Op::constant, b}}}; }

Formula random_formula(std::mt19937& random, int depth) {
  const auto op = static_cast<Op>(random() % (depth > 0 ? 7 : 2));
  if (op == Op::constant) return {op, static_cast<int64_t>(random() % 9) - 4};
  if (op == Op::dimension) return {op, static_cast<int64_t>(random() % 2)};
  return {op, 0, {random_formula(random, depth - 1), random_formula(random, depth - 1)}};
}

TEST(Formula, RoundsDownAndNeverOverflows) {
  EXPECT_EQ(formula_of(Op::divide, 7, 2).evaluate({}), 3);
  EXPECT_EQ(formula_of(Op::divide, -7, 2).evaluate({}), -4);
  EXPECT_EQ(formula_of(Op::divide, INT64_MIN, -1).evaluate({}), INT64_MIN);
  EXPECT_EQ(formula_of(Op::divide, 5, 0).evaluate({}), 5);
  EXPECT_EQ(formula_of(Op::add, INT64_MAX, 1).evaluate({}), INT64_MAX);
  EXPECT_EQ(formula_of(Op::multiply, INT64_MAX, -2).evaluate({}), INT64_MIN);
  EXPECT_EQ(formula_of(Op::multiply, -3, 4).evaluate({}), -12);
  EXPECT_EQ(formula_of(Op::min, 3, 4).evaluate({}), 3);
  EXPECT_EQ(formula_of(Op::max, 3, 4).evaluate({}), 4);
}

TEST(Formula, StaysWithinItsBounds) {
  std::mt19937 random(0);
  const Formula::Bounds ranges[] = {{0, 5}, {2, 4}};
  for (int trial = 0; trial < 2000; ++trial) {
    const Formula formula = random_formula(random, 3);
    const auto [least, most] = formula.bounds(ranges);
    for (int64_t i = 0; i < 18; ++i) {
      const int64_t value = formula.evaluate(std::array{i % 6, 2 + i / 6});
      ASSERT_TRUE(least <= value && value <= most) << "trial " << trial;
    }
  }
}

TEST(Layout, PiecesAreAsLongAsPossibleAndHoldEachElementOnce) {
  const PortInfo port{"x", *find_element_type("int16"), {3, 2, 3}};
  for (int64_t code = 0; code < 4 * 3 * 4; ++code) {
    const std::array extents{code / 12, code / 4 % 3, code % 4};
    std::vector<int64_t> expected, visited;
    for (int64_t at = 0; at < 18; ++at) {
      if (at / 6 < extents[0] && at / 3 % 2 < extents[1] && at % 3 < extents[2]) expected.push_back(at);
    }
    int64_t pieces = 0;
    for_each_piece(extents, extents, port.shape, 2, [&](int64_t from, int64_t to, int64_t bytes) {
      EXPECT_EQ(from, 2 * std::ssize(visited));
      EXPECT_TRUE(visited.empty() || to / 2 > visited.back() + 1);
      for (int64_t i = 0; i < bytes; i += 2) visited.push_back((to + i) / 2);
      ++pieces;
    });
    EXPECT_EQ(visited, expected);
    EXPECT_EQ(footprint(extents, port).pieces, pieces);
    EXPECT_EQ(footprint(extents, port).bytes, expected.empty() ? 0 : 2 * (expected.back() + 1));
  }
}

TEST(SizedManifest, ReadsBackAsItWasWritten) {
  Manifest manifest = sized_manifest();
  manifest.requirements[0].left = {
      Op::min, 0, {formula_of(Op::divide, -7, 2), {Op::max, 0, {formula_of(Op::multiply, 2, 3), {Op::dimension, 1}}}}};
  const std::string text = encode_manifest(manifest);
  EXPECT_TRUE(contains(text, R"(["min",["divide",-7,2],["max",["multiply",2,3],["dimension",1]]])"));
  const Manifest read = decode_manifest(text, 0);
  EXPECT_EQ(read.requirements[0].left, manifest.requirements[0].left);
  EXPECT_EQ(encode_manifest(read), text);
}

TEST(SizedManifest, IsRefusedIfItIsInconsistent) {
  const auto nest = [](Manifest& m) {
    Formula& formula = m.requirements[0].left;
    for (int i = 0; i < max_formula_depth; ++i) formula = {Op::add, 0, {formula, {}}};
  };
  const std::pair<std::function<void(Manifest&)>, std::string> cases[] = {
      {nest, "nested too deeply"},
      {[](Manifest& m) { m.requirements[0].left.value = 4; }, "names no dimension"},
      {[](Manifest& m) { m.requirements[0].right.operands.pop_back(); }, "wrong number of operands"},
      {[](Manifest& m) { m.outputs[0].extents[0] = formula_of(Op::divide, 1, 0); }, "not positive"},
      {[](Manifest& m) { m.states[0].output.extents[0].value = -1; }, "names no dimension"},
      {[](Manifest& m) { m.tasks[0].kernel.phase_counts[0].value = 9; }, "names no dimension"},
      {[](Manifest& m) { m.tasks[0].kernel.phase_counts.emplace_back(); }, "counts do not match"},
      {[](Manifest& m) { m.inputs[0].extents.pop_back(); }, "do not match its shape"},
      {[](Manifest& m) { m.inputs[0].extent_names.clear(); }, "do not match its shape"},
      {[](Manifest& m) { m.dimensions[1].least = 6; }, "invalid range"},
      {[](Manifest& m) { m.dimensions[1].least = -1; }, "invalid range"},
      {[](Manifest& m) { m.dimensions[0].listed.push_back(5); }, "invalid range"},
      {[](Manifest& m) { m.dimensions[1].name = "batch"; }, "two dimensions"},
      {[](Manifest& m) { m.inputs[1].extents[1] = {}; }, "no input or state gives dimension \"total\""},
      {[](Manifest& m) { m.states[1].output.type = element_types[1]; }, "in type or rank"},
      {[](Manifest& m) { m.states[0].bytes = -1; }, "invalid size"},
      {[](Manifest& m) { m.states[0].bytes = 128; }, "outside its memory"},
      {[](Manifest& m) { m.steps[0].operands[0].bytes = 40; }, "outside its memory"},
      {[](Manifest& m) { m.steps[0].operands[3].position = 2; }, "outside its memory"},
      {[](Manifest& m) { m.steps[0].operands[3].space = Location::Space::next_state; }, "outside its memory"},
      {[](Manifest& m) { m.steps[2].operands[3].space = Location::Space::state; }, "nowhere to write"},
      {[](Manifest& m) { m.steps[2].operands[3] = m.steps[2].operands[0]; }, "nowhere to write"},
      {[](Manifest& m) { m.variants[0].sizes.pop_back(); }, "do not match the dimensions"},
      {[](Manifest& m) { m.variants[1].steps = 5; }, "do not add up"}};
  for (const auto& [spoil, message] : cases) {
    Manifest manifest = sized_manifest();
    spoil(manifest);
    EXPECT_TRUE(contains(message_of<Error>([&] { decode_manifest(encode_manifest(manifest), 0); }), message));
  }
}

}  // namespace
}  // namespace nt::runtime
