#include "graph/expr/print.hpp"

#include <fmt/format.h>

#include <array>

#include "graph/base/hash.hpp"
#include "opsched/cpu/lower/lower.hpp"

namespace nt::cpu {
namespace {

using Kind = Instruction::Kind;

/// Prints all that reaches the code generator, since fingerprints are taken from the text.
class ProgramPrinter {
 public:
  explicit ProgramPrinter(const Program& program) : program_(program) {}

  std::string run() {
    using enum Buffer::Home;
    constexpr EnumTable homes{std::to_array<Named<Buffer::Home>>({{input, "input operand"},
                                                                  {output, "output operand"},
                                                                  {workspace, "workspace byte"},
                                                                  {scratch, "scratch byte"}})};
    for (const Buffer& buffer : program_.buffers) {
      line(fmt::format("buffer {}: {} at {} {}", buffer.name, to_string(buffer.type), homes[buffer.home].name,
                       buffer.position));
    }
    for (const Phase& phase : program_.phases) {
      block(fmt::format("parallel for {} < {}", print_.declare(phase.item, "item"), phase.item.extent), phase.body);
    }
    return std::move(text_);
  }

  void operator()(const For& loop) {
    const std::string name = print_.declare(loop.var, "i");
    block(fmt::format("for {} < {}", name, print_(loop.count)), loop.body);
  }

  void operator()(const If& branch) {
    block("if " + conditions(branch.conditions), branch.then);
    if (!branch.otherwise.empty()) block("else", branch.otherwise);
  }

  void operator()(const Clamp& clamp) {
    const std::string name = print_.declare(clamp.var, "c");
    line(fmt::format("{} = clamp({}, 0, {})", name, print_(clamp.value), clamp.var.extent - 1));
  }

  void operator()(const Check& check) {
    line(fmt::format("{} = check(%{} < {})", print_.declare(check.var, "k"), check.value, check.var.extent));
  }

  void operator()(const Instruction& instruction) {
    const Access& access = instruction.access;
    switch (instruction.kind) {
      case Kind::store: return line(fmt::format("store %{} to {}", instruction.args[0], element(instruction)));
      case Kind::prefetch: return line("prefetch " + element(instruction));
      case Kind::assign: return line(fmt::format("%{} := %{}", instruction.args[0], instruction.args[1]));
      case Kind::tile_zero: return line(fmt::format("tile{} := 0", instruction.tiles[0]));
      case Kind::tile_load:
        return line(fmt::format("tile{} := rows of {}", instruction.tiles[0], element(instruction)));
      case Kind::tile_store:
        return line(fmt::format("store tile{} to rows of {}", instruction.tiles[0], element(instruction)));
      case Kind::tile_dot:
        return line(
            fmt::format("tile{} += tile{} x tile{}", instruction.tiles[0], instruction.tiles[1], instruction.tiles[2]));
      case Kind::constant: return define(instruction, print_(instruction.constant));
      case Kind::index: return define(instruction, lanes(access.address, access.lane_stride));
      case Kind::test: return define(instruction, conditions(access.guards));
      case Kind::load: {
        const std::string fill = access.guards.empty() ? "" : " else " + print_(instruction.constant);
        return define(instruction, "load " + element(instruction) + fill);
      }
      case Kind::operate: return call(instruction, std::string(to_string(instruction.op)));
      case Kind::fold_lanes: return call(instruction, "fold_" + std::string(to_string(instruction.op)));
      case Kind::broadcast: return call(instruction, "broadcast");
      case Kind::dot: return call(instruction, "dot");
      case Kind::interleave: return call(instruction, "interleave");
      case Kind::assemble: return call(instruction, "assemble");
      case Kind::accumulator: return call(instruction, "accumulator");
      case Kind::read: return call(instruction, "read");
    }
  }

 private:
  void line(const std::string& content) { text_ += std::string(2 * depth_, ' ') + content + "\n"; }

  void block(const std::string& head, const Block& body) {
    line(head + ":");
    ++depth_;
    for (const Statement& statement : body) std::visit(*this, statement.node);
    --depth_;
  }

  void define(const Instruction& instruction, const std::string& value) {
    const std::string width = instruction.lanes > 1 ? fmt::format("x{}", instruction.lanes) : "";
    line(fmt::format("%{}: {}{} = {}", instruction.result, to_string(instruction.type), width, value));
  }

  void call(const Instruction& instruction, const std::string& name) {
    define(instruction, fmt::format("{} %{}", name, fmt::join(instruction.args, ", %")));
  }

  std::string lanes(const Index& first, int64_t stride) {
    if (stride == 0) return print_(first);
    return print_(first) + (stride == 1 ? " + lane" : fmt::format(" + {}*lane", stride));
  }

  std::string conditions(const std::vector<Condition>& all) {
    std::vector<std::string> parts;
    for (const auto& [index, extent, stride] : all) {
      parts.push_back(fmt::format("0 <= {} < {}", lanes(index, stride), extent));
    }
    return fmt::format("{}", fmt::join(parts, " and "));
  }

  std::string element(const Instruction& instruction) {
    const Access& access = instruction.access;
    std::string text =
        fmt::format("{}[{}]", program_.buffers[access.buffer].name, lanes(access.address, access.lane_stride));
    if (access.active_lanes < instruction.lanes) text += fmt::format(" for {} lanes", access.active_lanes);
    return access.guards.empty() ? text : text + " if " + conditions(access.guards);
  }

  const Program& program_;
  Printer print_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_string(const Program& program) { return ProgramPrinter(program).run(); }

std::string fingerprint(const Program& program) { return stable_hash(to_string(program)); }

}  // namespace nt::cpu
