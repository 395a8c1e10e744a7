#include "graph/task/types.hpp"

#include <gtest/gtest.h>

#include "graph/expr/narrow.hpp"
#include "tests/support/tasks.hpp"

namespace nt::testing {
namespace {

std::string types_of_product(DType left, DType right, DType sum, DType result) {
  const Tensor a{0, left, {4, 16}}, b{1, right, {16, 8}};
  const Var k = fresh_var(16);
  const auto element = [&](const Indices& i) {
    return cast(result, reduce(Reducer::sum, {k}, cast(sum, load(a, {i[0], k})) * cast(sum, load(b, {k, i[1]}))));
  };
  return describe_types(task_of({{a}, {b, true}}, {4, 8}, element).task);
}

TEST(TaskTypes, AreThoseOfTheStoredFactorsAndTheResult) {
  using enum DType;
  EXPECT_EQ(types_of_product(f32, f32, f32, f32), "f32");
  EXPECT_EQ(types_of_product(u8, i8, i32, u8), "u8*s8>u8");
  EXPECT_EQ(types_of_product(i8, i8, i32, i8), "s8*s8>s8");
  EXPECT_EQ(types_of_product(u8, i8, i32, f32), "u8*s8>f32");
  EXPECT_EQ(types_of_product(f32, f16, f32, f32), "f32*f16>f32");
  EXPECT_EQ(types_of_product(bf16, bf16, f32, bf16), "bf16");
}

TEST(TaskTypes, LookPastTheScalesOfBlocks) {
  const Tensor steps{0, DType::i8, {64}}, bytes{1, DType::u8, {8, 32}}, scales{2, DType::f32, {8, 2}};
  const Var block = fresh_var(2), k = fresh_var(32);
  const Index at = Index(block) * 32 + k;
  const auto types = [&](const ElementFunction& element) {
    return describe_types(task_of({{steps}, {bytes, true}, {scales, true}}, {8}, element).task);
  };
  const auto weight = [&](const Indices& i) { return nibble(load(bytes, {i[0], at / 2}), at % 2); };
  const auto in_integers = [&](const Indices& i) {
    const Expr sum = reduce(Reducer::sum, {k}, cast(DType::i32, load(steps, {at})) * cast(DType::i32, weight(i)));
    return reduce(Reducer::sum, {block}, cast(DType::f32, sum) * load(scales, {i[0], block}));
  };
  const auto in_floats = [&](const Indices& i) {
    const Expr scaled = load(scales, {i[0], block}) * cast(DType::f32, weight(i));
    return reduce(Reducer::sum, {block, k}, cast(DType::f32, load(steps, {at})) * scaled);
  };
  EXPECT_EQ(types(in_integers), "s8*u4>f32");
  EXPECT_EQ(types(in_floats), "s8*u4>f32");
}

TEST(TaskTypes, WithoutAProductStartFromTheLargestInput) {
  const Tensor zero{0, DType::u8, {}}, x{1, DType::f32, {8}};
  const auto element = [&](const Indices& i) { return quantised(DType::u8, load(x, i), cast(x.type, load(zero, {}))); };
  EXPECT_EQ(describe_types(task_of({{zero}, {x}}, {8}, element).task), "f32>u8");
  const Var k = fresh_var(8);
  const auto mean = [&](const Indices&) {
    return cast(DType::u8, reduce(Reducer::sum, {k}, load(x, {k}) * real_constant(x.type, 0.125)));
  };
  EXPECT_EQ(describe_types(task_of({{zero}, {x}}, {1}, mean).task), "f32>u8");
  EXPECT_EQ(describe_types(task_of({}, {8}, [](const Indices& i) { return index_value(i[0]); }).task), "s64");
}

TEST(TaskTypes, IndicesAndMasksAreNotNarrow) {
  for (const char* wide : {"f32", "s64>f32", "f64", "u64>bool"}) EXPECT_FALSE(names_narrow_type(wide)) << wide;
  for (const char* narrow : {"f32>u8", "f32*u4>f32", "bf16"}) EXPECT_TRUE(names_narrow_type(narrow)) << narrow;
}

}  // namespace
}  // namespace nt::testing
