// A hand-written model with dimensions, state and two variants, in the manner of a decoder.
#pragma once

#include "runtime/cpu/machine.hpp"
#include "runtime/format/container.hpp"
#include "tests/support/files.hpp"

namespace nt::testing {

/// It takes x[batch, sequence] and mask[batch, total]. Its state is `cache`, which is all the x so far side by side,
/// and `sum`, the sum of each row of that. It gives y = cache × mask, and report[batch, 2]: the sum, and 1 if it ran as
/// a step or 2 as a prompt. A step fails on a negative x, after it has written the state.
inline runtime::Manifest sized_manifest(bool in_place = true) {
  using namespace runtime;
  using Space = Location::Space;
  using Op = Formula::Op;
  const Formula batch{Op::dimension, 0}, sequence{Op::dimension, 1}, past{Op::dimension, 2}, total{Op::dimension, 3};
  const Formula grown{Op::add, 0, {past, sequence}};
  const ElementType f32 = *find_element_type("float32");
  Manifest manifest{.target = "cpu:test",
                    .architecture = cpu_architecture(),
                    .inputs = {{"x", f32, {4, 5}, {batch, sequence}, {"batch", "sequence"}},
                               {"mask", f32, {4, 12}, {batch, total}, {"batch", "total"}}},
                    .outputs = {{"y", f32, {4, 13}, {batch, grown}, {"batch", "past + sequence"}},
                                {"report", f32, {4, 2}, {batch, {Op::constant, 2}}, {"batch", ""}}},
                    .dimensions = {{"batch", 1, 4, {1, 2, 4}, "--dim batch"},
                                   {"sequence", 0, 5, {}, "--dim sequence"},
                                   {"past", 0, 7, {}, "--dim past"},
                                   {"total", 0, 12, {}, "--shape mask"}},
                    .requirements = {{total, grown, "total and past + sequence"}},
                    .states = {{{"cache", f32, {4, 7}, {batch, past}, {"batch", "past"}},
                                {"new_cache", f32, {4, 12}, {batch, grown}, {"batch", "past + sequence"}},
                                in_place,
                                in_place ? 192 : 0},
                               {{"sum", f32, {4}, {batch}, {"batch"}}, {"new_sum", f32, {4}, {batch}, {"batch"}}}},
                    .variants = {{{1, 5, 0, 5}, 4}, {{1, 1, 4, 5}, 4}}};
  const auto step = [&](const std::string& kernel, Location a, Location b, Location out) {
    manifest.steps.push_back({static_cast<int>(manifest.tasks.size()), {{Space::sizes, 0, 32}, a, b, out}});
    manifest.tasks.push_back({.name = kernel,
                              .key = kernel,
                              .flops = 10,
                              .kernel = {.symbol = kernel, .phase_items = {4}, .phase_counts = {batch}}});
  };
  const Location x{Space::input, 0, 80}, mask{Space::input, 1, 192}, y{Space::output, 0, 208};
  const Location cache{in_place ? Space::state : Space::next_state, 0, 192}, sum{Space::next_state, 1, 16};
  for (const char* report : {"report_prompt", "report_step"}) {
    in_place ? step("append", x, x, cache) : step("concatenate", {Space::state, 0, 112}, x, cache);
    step(in_place ? "mask_columns" : "mask_rows", cache, mask, y);
    step("accumulate", {Space::state, 1, 16}, x, sum);
    step(report, sum, x, {Space::output, 1, 32});
  }
  return manifest;
}

inline std::string write_model_file(const std::string& path, const runtime::Manifest& manifest,
                                    const std::string& code = read_file(NETTUNE_BINARY_DIR "/libtest_kernels.so")) {
  runtime::ModelWriter(path).finish(code, manifest);
  return path;
}

}  // namespace nt::testing
