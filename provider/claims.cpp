#include "provider/claims.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "api/text/text.hpp"
#include "frontend/onnx/import.hpp"
#include "frontend/onnx/operators.hpp"
#include "graph/base/cause.hpp"

namespace nt::provider {
namespace {

using Declined = std::map<int, std::string>;

/// Each trial import finds one refused node. After this many, a part that still has one is declined whole.
constexpr int most_trial_rounds = 200;
/// What open extents are taken to be in trial imports: one image's side, a short text, and one step of a decoder.
constexpr std::array<int64_t, 3> guessed_extents{224, 16, 1};

std::string operator_name(const ::onnx::NodeProto& node) { return onnx::qualified_name(node.domain(), node.op_type()); }

/// Why the value cannot pass between ONNX Runtime and a part; empty if it can.
std::string fault_of(const OfferedValue& value) {
  if (value.type == 0) return "it takes or gives something other than a tensor";
  try {
    if (!value.constant || !onnx::four_bit_holder(value.type)) onnx::element_type(value.type);
  } catch (const InputError& error) {
    return cause_of(error.what());
  }
  return "";
}

/// What can be told from the node alone.
std::string fault_of(const OfferedGraph& graph, const OfferedNode& node) {
  if (node.has_subgraphs) return "ONNX Runtime steers branches and loops, and offers the nodes inside them apart";
  const auto row = onnx::operator_table().find(operator_name(node.definition));
  if (row == onnx::operator_table().end()) return "nettune does not have this operator";
  if (std::ranges::count(onnx::random_operators(), row->second.names, &OperatorRow<onnx::Node>::names) > 0)
    return "nettune would draw other random numbers than ONNX Runtime does";
  for (const auto* names : {&node.definition.input(), &node.definition.output()}) {
    for (const std::string& name : *names) {
      if (std::string fault = name.empty() ? "" : fault_of(graph.values.at(name)); !fault.empty()) return fault;
    }
  }
  return node.unreadable;
}

/// Each node comes after all that read its results.
std::vector<int> readers_first(const OfferedGraph& graph) {
  std::vector<int> order, waiting(graph.nodes.size());
  std::vector<std::vector<int>> makers(graph.nodes.size());
  for (const auto& [name, value] : graph.values) {
    if (value.maker < 0) continue;
    waiting[value.maker] += static_cast<int>(value.readers.size());
    for (const int reader : value.readers) makers[reader].push_back(value.maker);
  }
  for (int node = 0; node < std::ssize(waiting); ++node) {
    if (waiting[node] == 0) order.push_back(node);
  }
  for (size_t next = 0; next < order.size(); ++next) {
    for (const int maker : makers[order[next]]) {
      if (--waiting[maker] == 0) order.push_back(maker);
    }
  }
  return order;
}

/// Puts each node into the latest part that its readers allow. So the nodes that prepare weights or shapes are with the
/// nodes that need them, and can be folded into those.
std::vector<std::vector<int>> find_parts(const OfferedGraph& graph, const std::vector<int>& order, Declined& declined) {
  const auto is_ours = [&](int node) { return !graph.nodes[node].is_taken && !declined.contains(node); };
  const auto is_constant = [&](const std::string& name) { return name.empty() || graph.values.at(name).constant; };
  std::vector<int> later_parts(graph.nodes.size());
  std::map<int, std::vector<int>, std::greater<>> parts;
  for (const int node : order) {
    const ::onnx::NodeProto& definition = graph.nodes[node].definition;
    std::vector<int> readers;
    for (const std::string& name : definition.output()) {
      if (!name.empty()) std::ranges::copy(graph.values.at(name).readers, std::back_inserter(readers));
    }
    if (is_ours(node) && !std::ranges::all_of(readers, is_ours) && std::ranges::all_of(definition.input(), is_constant))
      declined[node] = "it prepares a constant for a node that is left to ONNX Runtime";
    for (const int reader : readers) {
      later_parts[node] = std::max(later_parts[node], later_parts[reader] + (is_ours(node) && !is_ours(reader)));
    }
    if (is_ours(node)) parts[later_parts[node]].push_back(node);
  }
  std::vector<std::vector<int>> found;
  for (auto& [number, members] : parts) {
    std::ranges::sort(members);
    found.push_back(std::move(members));
  }
  return found;
}

struct Refusal {
  std::string reason;
  std::vector<std::string> outputs;  ///< Of the node that is refused; empty if it is the whole part.

  bool operator==(const Refusal&) const = default;
};

std::optional<Refusal> try_import(const Part& part, const std::vector<DeclaredShape>& shapes) {
  try {
    import_onnx_bytes(part.with_shapes(shapes), {}, part.weights);
    return std::nullopt;
  } catch (const RefusedNode& error) {
    return Refusal{cause_of(error.reason), error.outputs};
  } catch (const std::exception& error) {
    return Refusal{cause_of(error.what())};
  }
}

/// Where extents are open, a refusal counts only if it is the same for every guess at them, since otherwise the guesses
/// may be at fault. The real sizes then decide, in the first run.
std::optional<Refusal> find_refusal(const Part& part) {
  const std::vector<DeclaredShape> declared = part.declared_shapes();
  if (part.fixed_shapes()) return try_import(part, declared);
  if (!std::ranges::all_of(declared, &DeclaredShape::has_value)) return std::nullopt;
  std::optional<Refusal> agreed;
  for (const int64_t guess : guessed_extents) {
    std::vector<DeclaredShape> shapes = declared;
    for (DeclaredShape& shape : shapes) {
      for (DeclaredExtent& axis : *shape) {
        if (axis.extent < 0) axis = {&axis == shape->data() ? 1 : guess};
      }
    }
    const std::optional<Refusal> refusal = try_import(part, shapes);
    if (!refusal || (agreed && refusal != agreed)) return std::nullopt;
    agreed = refusal;
  }
  return agreed;
}

}  // namespace

Division divide(const OfferedGraph& graph) {
  Division division;
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    const std::string fault = graph.nodes[node].is_taken ? "" : fault_of(graph, graph.nodes[node]);
    if (!fault.empty()) division.declined[node] = fault;
  }
  const std::vector<int> order = readers_first(graph);
  std::set<std::vector<int>> accepted;
  for (int round = 0;; ++round) {
    division.parts = find_parts(graph, order, division.declined);
    const size_t declined_before = division.declined.size();
    for (const std::vector<int>& members : division.parts) {
      if (accepted.contains(members)) continue;
      const std::optional<Refusal> refusal = find_refusal(graph.cut(members));
      if (!refusal) accepted.insert(members);
      if (!refusal) continue;
      const bool is_whole = refusal->outputs.empty() || round >= most_trial_rounds;
      for (const int member : members) {
        if (is_whole || std::ranges::equal(graph.nodes[member].definition.output(), refusal->outputs))
          division.declined[member] = is_whole ? "its part is refused: " + refusal->reason : refusal->reason;
      }
    }
    if (division.declined.size() == declined_before) return division;
  }
}

std::string describe_declined(const OfferedGraph& graph, const Division& division) {
  std::map<std::pair<std::string, std::string>, std::vector<int>> kinds;
  for (const auto& [node, reason] : division.declined)
    kinds[{operator_name(graph.nodes[node].definition), reason}].push_back(node);
  if (kinds.empty()) return "";
  std::string text = fmt::format("nettune leaves {} of {} to ONNX Runtime", division.declined.size(),
                                 counted(std::ssize(graph.nodes), "node"));
  for (const auto& [kind, members] : kinds) {
    const ::onnx::NodeProto& first = graph.nodes[members[0]].definition;
    text += fmt::format("\n  {}, {}{} \"{}\": {}", kind.first,
                        members.size() > 1 ? counted(std::ssize(members), "node") + " such as " : "",
                        first.name().empty() ? "the maker of" : "the node",
                        first.name().empty() && first.output_size() > 0 ? first.output(0) : first.name(), kind.second);
  }
  return text;
}

}  // namespace nt::provider
