#include "opsched/gpu/source/source.hpp"

#include <fmt/format.h>

#include <limits>

#include "graph/expr/rewrite.hpp"
#include "opsched/gpu/plan/plan.hpp"
#include "opsched/gpu/source/operations.hpp"
#include "opsched/gpu/source/values.hpp"
#include "runtime/cpu/kernel.hpp"
#include "runtime/gpu/code.hpp"

namespace nt::gpu {
namespace {

using Home = Buffer::Home;

/// Shuffles and fragments are CUDA's alone: no plan for OpenCL has them.
class PhaseWriter {
 public:
  PhaseWriter(const Program& program, const Phase& phase, const Dialect& dialect, std::string& text)
      : program_(program), phase_(phase), dialect_(dialect), text_(text), writer_(program, phase, dialect, text) {}

  void write(const std::string& name) {
    std::vector<std::pair<std::string, std::string>> parameters;
    for (const Home home : {Home::input, Home::output}) {
      for (const Buffer& buffer : program_.buffers) {
        if (buffer.home == home) parameters.emplace_back(pointee(buffer), buffer.name);
      }
    }
    parameters.insert(parameters.end(), {{"u8", "workspace"}, {"i32", "status"}});
    std::vector<std::string> list;
    for (const auto& [type, parameter] : parameters)
      list.push_back(fmt::format(fmt::runtime(dialect_.parameter), type, parameter));
    text_ += fmt::format("\n// {} blocks\n", phase_.launched);
    text_ += fmt::format(fmt::runtime(dialect_.header), name, phase_.thread.extent, fmt::join(list, ", ")) + "\n";
    for (const auto& [type, parameter] : parameters) {
      if (!dialect_.unpack.empty()) writer_.line(fmt::format(fmt::runtime(dialect_.unpack), type, parameter));
    }
    writer_.line(fmt::format("const i32 {} = {}, thread = {};", phase_.block.varies() ? "first_block" : "block",
                             dialect_.block, dialect_.thread));
    if (phase_.shared_bytes > 0) writer_.line(fmt::format(fmt::runtime(dialect_.shared_memory), phase_.shared_bytes));
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.home == Home::workspace) declare(buffer);
    }
    for (const int id : phase_.buffers) declare(program_.buffers[id]);
    phase_.block.varies() ? write_for_each_block() : write(phase_.body);
    text_ += "}\n";
  }

  void operator()(const Store& store) {
    const auto& [to, value, lane] = store;
    const Buffer& buffer = program_.buffers[to.tensor.id];
    if (lane.extent > 1) writer_.load_vectors(value, lane);
    std::vector<std::string> values;
    for (int64_t i = 0; i < lane.extent; ++i) {
      values.push_back(writer_.value(lane.extent == 1 ? value : substitute(value, {{lane, i}})));
      if (buffer.is_tf32) values.back() = "wmma::__float_to_tf32(" + values.back() + ")";
    }
    const bool is_vector = buffer.home != Home::registers && is_vector_access(to.tensor, to.at, lane);
    for (int64_t i = 0; i < (is_vector ? 1 : lane.extent); ++i) {
      const Element element{to.tensor, substitute(to.at, {{lane, i}})};
      const std::string inside = writer_.guard(element);
      const std::string place = is_vector ? writer_.vector_at(element, lane.extent, true) : writer_.element(element);
      const std::string stored = is_vector
                                     ? fmt::format(fmt::runtime(dialect_.vector),
                                                   vector_type(value.type(), lane.extent), fmt::join(values, ", "))
                                     : values[i];
      writer_.line(fmt::format("{}{} = {};", inside.empty() ? "" : "if (" + inside + ") ", place, stored));
    }
  }

  void operator()(const For& loop) {
    writer_.loop(loop.var, loop.unroll, [&] { write(loop.body); });
  }

  void operator()(const If& branch) {
    writer_.scope("if (" + writer_.value(branch.condition) + ")", [&] { write(branch.body); });
  }

  void operator()(const Barrier&) { writer_.line(std::string(dialect_.barrier)); }

  void operator()(const Shuffle& shuffle) {
    const std::string mine = writer_.element(shuffle.value);
    writer_.line(fmt::format("{{ const float theirs = __shfl_xor_sync(0xffffffffu, {0}, {1}); {0} = {2}; }}", mine,
                             shuffle.distance,
                             operation(dialect_, shuffle.op, DType::f32, DType::f32, {mine, "theirs"})));
  }

  void operator()(const Matrix& matrix) {
    const std::string fragment = writer_.element(matrix.fragment);
    if (matrix.action == Matrix::Action::clear) return writer_.line("wmma::fill_fragment(" + fragment + ", 0.0f);");
    const std::string first = writer_.element(matrix.operands[0]);
    const Tensor& tile = matrix.operands[0].tensor;
    if (matrix.action == Matrix::Action::multiply) {
      writer_.line(
          fmt::format("wmma::mma_sync({0}, {1}, {2}, {0});", fragment, first, writer_.element(matrix.operands[1])));
    } else if (matrix.action == Matrix::Action::load) {
      writer_.line(fmt::format("wmma::load_matrix_sync({}, {}&{}, {});", fragment,
                               tile.type == DType::f16 ? "(const __half*)" : "", first, tile.shape.back()));
    } else {
      writer_.line(fmt::format("wmma::store_matrix_sync(&{}, {}, {}, wmma::mem_row_major);", first, fragment,
                               tile.shape.back()));
    }
  }

 private:
  std::string pointee(const Buffer& buffer) const {
    const bool is_written = buffer.tensor.id == phase_.result || buffer.home == Home::shared;
    return (is_written ? "" : "const ") + memory_type(buffer.tensor.type);
  }

  void declare(const Buffer& buffer) {
    if (buffer.home == Home::workspace || buffer.home == Home::shared) {
      const bool is_shared = buffer.home == Home::shared;
      return writer_.line(fmt::format("{0}{1}* {2} = ({0}{1}*)({3} + {4});",
                                      is_shared ? dialect_.shared : dialect_.global, pointee(buffer), buffer.name,
                                      is_shared ? "shared" : "workspace", buffer.offset));
    }
    std::string type = value_type(buffer.tensor.type);
    if (buffer.home != Home::registers) {
      const bool half = program_.fragments == Precision::fp16;
      const std::string shape =
          fmt::format("{0}, {0}, {1}", fragment_side, ProductTiling{.precision = program_.fragments}.fragment_depth());
      type = buffer.home == Home::sum_fragments
                 ? fmt::format("wmma::fragment<wmma::accumulator, {}, float>", shape)
                 : fmt::format("wmma::fragment<wmma::matrix_{}, {}, {}, wmma::{}_major>",
                               buffer.home == Home::left_fragments ? 'a' : 'b', shape,
                               half ? "__half" : "wmma::precision::tf32", buffer.transposed ? "col" : "row");
    }
    writer_.line(fmt::format("{} {}[{}];", type, buffer.name, element_count(buffer.tensor.shape)));
  }

  void write_for_each_block() {
    const bool is_wide = phase_.block.extent + phase_.launched > std::numeric_limits<int32_t>::max();
    writer_.scope(fmt::format("for ({} block = first_block; block < {}; block += {})", is_wide ? "i64" : "i32",
                              writer_.index(phase_.block.count()), phase_.launched),
                  [&] {
                    write(phase_.body);
                    if (phase_.shared_bytes > 0) (*this)(Barrier{});
                  });
  }

  void write(const Block& block) {
    for (const Statement& statement : block) {
      std::visit(*this, statement.node);
      writer_.forget_changeable();
    }
  }

  const Program& program_;
  const Phase& phase_;
  const Dialect& dialect_;
  std::string& text_;
  ValueWriter writer_;
};

}  // namespace

std::string source_code(const Program& program, runtime::GpuApi api) {
  const Dialect& dialect = dialect_of(api);
  std::string kernels;
  for (size_t i = 0; i < program.phases.size(); ++i) {
    PhaseWriter(program, program.phases[i], dialect, kernels).write(runtime::phase_symbol(runtime::gpu_function, i));
  }
  std::string text = program.fragments == Precision::fp32 ? "" : "#include <mma.h>\nnamespace wmma = nvcuda::wmma;\n";
  if (kernels.find("double") != std::string::npos) text += dialect.float64_prelude;
  return text.append(dialect.prelude).append(kernels);
}

}  // namespace nt::gpu
