// Every operation and cast, on each type's extremes, means in both dialects what it means to the interpreter.
#include <cmath>
#include <limits>

#include "graph/base/error.hpp"
#include "graph/expr/arithmetic.hpp"
#include "tests/gpu/device_test.hpp"

namespace nt::testing {
namespace {

using enum DType;
constexpr DType all_types[] = {f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean};

Array extremes(DType type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) {
    return Array::of_reals(
        type, {16},
        {0, -0.0, 1, -1, 0.5, 2.5, -3.5, 127.75, -129, 300, 65000, 0x1p31, -0x1p63, infinity, -infinity, NAN});
  }
  const auto least = static_cast<int64_t>(uint64_t{1} << (8 * byte_size(type) - 1));
  return Array::of_integers(
      type, {10},
      {0, 1, -1, 2, -7, 7, 8 * byte_size(type), 100, least, static_cast<int64_t>(static_cast<uint64_t>(least) - 1)});
}

/// Results are widened to one type, which loses nothing, so that one kernel holds them all.
struct Results {
  std::vector<Expr> values;
  std::vector<std::string> names;
};

class GpuOperations : public DeviceTest {
 protected:
  /// The inputs are each type's extremes, and `add` gives the results for two of them.
  void check(DType wide, const std::function<void(Results&, const Expr&, const Expr&)>& add) {
    constexpr int64_t side = 16;
    Task task;
    std::vector<Array> inputs;
    Results results;
    const std::vector<Var> axes = fresh_vars({side, side});
    for (const DType type : all_types) {
      const Tensor tensor{static_cast<int>(inputs.size()), type, inputs.emplace_back(extremes(type)).shape()};
      task.inputs.push_back({tensor});
      add(results, load(tensor, {axes[0]}), load(tensor, {axes[1]}));
    }
    const Var which = fresh_var(std::ssize(results.values));
    const std::function<Expr(int64_t, int64_t)> choose = [&](int64_t first, int64_t end) {
      const int64_t middle = (first + end) / 2;
      return middle == first ? cast(wide, results.values[first])
                             : select(in_range(which, middle), choose(first, middle), choose(middle, end));
    };
    task.stages.push_back({{static_cast<int>(inputs.size()), wide, {which.extent, side, side}},
                           {which, axes[0], axes[1]},
                           choose(0, which.extent)});

    const ScheduleSpace space(task, target_);
    Schedule schedule = space.default_schedule(1);
    schedule.knobs["lanes"] = schedule.knobs["point_rows"] = 1;
    const BuiltBatch batch = builder_.build({{&task, schedule}}, target_);
    ASSERT_EQ(batch.kernels[0].error, "");
    const Array actual = run(batch, 0, task, std::get<Plan>(space.plan(schedule)), inputs),
                expected = interpret(task, inputs);
    std::set<std::string> wrong;
    for (int64_t i = 0; i < actual.size(); ++i) {
      const double is = actual.real(i), should = expected.real(i);
      // The interpreter computes in float64, so it neither overflows nor underflows where float32 does.
      const bool close =
          std::abs(is - should) <= 2e-6 * std::abs(should) + 1e-37 || is == should || is == static_cast<float>(should);
      const bool agree = wide == i64          ? actual.integer(i) == expected.integer(i)
                         : std::isnan(should) ? std::isnan(is)
                                              : close;
      const std::string& name = results.names[i / (side * side)];
      if (!agree && wrong.insert(name).second) {
        ADD_FAILURE() << name << " of extremes " << i / side % side << " and " << i % side << " is " << is << ", not "
                      << should;
      }
    }
  }
};

TEST_P(GpuOperations, AgreeWithTheInterpreter) {
  for (const DType wide : {i64, f64}) {
    check(wide, [&](Results& results, const Expr& a, const Expr& b) {
      const auto add = [&](std::string_view name, const Expr& value) {
        if (is_float(value.type()) != is_float(wide)) return;
        results.values.push_back(value);
        results.names.push_back(std::string(to_string(a.type())) + " " + std::string(name));
      };
      for (const DType to : all_types) {
        add("cast to " + std::string(to_string(to)), cast(to, a));
      }
      for (const OpFacts& facts : op_facts) {
        const Op op = facts.value;
        if (!is_arithmetic(op)) continue;
        std::vector<Expr> args{a, b, a};
        args.resize(operand_count(op));
        try {
          add(to_string(op), nt::apply(op, args));
        } catch (const InputError&) {
          // The operation does not take this type.
        }
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(On, GpuOperations, ::testing::Values("opencl", "fp32"), device_name);

}  // namespace
}  // namespace nt::testing
