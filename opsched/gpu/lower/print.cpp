#include <fmt/core.h>

#include "graph/expr/print.hpp"
#include "opsched/gpu/lower/lower.hpp"

namespace nt::gpu {
namespace {

class Listing {
 public:
  explicit Listing(const Program& program) {
    std::vector<std::string> names;
    for (const Buffer& buffer : program.buffers) names.push_back(buffer.name);
    print_ = Printer(names);
    for (const Phase& phase : program.phases) {
      const std::string blocks = print_.declare(std::vector{phase.block}, "block");
      line(fmt::format("launch {}, {}", blocks, print_.declare(std::vector{phase.thread}, "thread")));
      for (const int id : phase.buffers) {
        const Buffer& buffer = program.buffers[id];
        line(fmt::format(
            "  {}: {} {} in {}", buffer.name, nt::to_string(buffer.tensor.type), nt::to_string(buffer.tensor.shape),
            buffer.home == Buffer::Home::shared ? fmt::format("shared memory at {}", buffer.offset) : "registers"));
      }
      nest(phase.body);
    }
  }

  void operator()(const Store& store) {
    const std::string lanes =
        store.lane.extent > 1 ? "lanes " + print_.declare(std::vector{store.lane}, "l") + ": " : "";
    line(lanes + element(store.to) + " = " + print_(store.value));
  }
  void operator()(const For& loop) {
    line("for " + print_.declare(std::vector{loop.var}, "i") +
         (loop.unroll > 1 ? fmt::format(" unrolled by {}", loop.unroll) : ""));
    nest(loop.body);
  }
  void operator()(const If& branch) {
    line("if " + print_(branch.condition));
    nest(branch.body);
  }
  void operator()(const Barrier&) { line("barrier"); }
  void operator()(const Shuffle& shuffle) {
    line(
        fmt::format("{} {}= that of thread ^ {}", element(shuffle.value), nt::to_string(shuffle.op), shuffle.distance));
  }
  void operator()(const Matrix& matrix) {
    using enum Matrix::Action;
    constexpr EnumTable actions{std::to_array<Named<Matrix::Action>>(
        {{clear, "clear"}, {load, "load"}, {multiply, "multiply"}, {store, "store"}})};
    std::string words = fmt::format("warp {} {}", actions[matrix.action].name, element(matrix.fragment));
    for (const Element& operand : matrix.operands) words += ", " + element(operand);
    line(words);
  }

  std::string text;

 private:
  std::string element(const Element& element) { return print_(element.tensor) + "[" + print_(element.at) + "]"; }
  void line(const std::string& words) { text += std::string(2 * depth_, ' ') + words + "\n"; }
  void nest(const Block& block) {
    ++depth_;
    for (const Statement& statement : block) std::visit(*this, statement.node);
    --depth_;
  }

  Printer print_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_string(const Program& program) { return Listing(program).text; }

}  // namespace nt::gpu
