#include "frontend/tensorflow/import.hpp"

#include <set>

#include "frontend/fixed_inputs.hpp"
#include "frontend/shape_advice.hpp"
#include "frontend/tensorflow/operators.hpp"
#include "frontend/tensorflow/ports.hpp"
#include "frontend/tensorflow/variables.hpp"
#include "frontend/tensorflow/walker.hpp"
#include "graph/base/unknown_name.hpp"
#include "graph/ops/elementwise.hpp"

namespace nt::tensorflow {
namespace {

using ops::require;

/// Whether the least change in an input can change the result by a whole step. Such an operator has to see half
/// precision as it would be stored, and not as it was computed.
bool is_step(const NodeDef& node) {
  static const std::set<std::string_view> steps{
      "ArgMax",  "ArgMin",       "Ceil",     "DivNoNan", "Equal",       "Floor",      "FloorDiv", "FloorMod",
      "Greater", "GreaterEqual", "IsFinite", "IsInf",    "Less",        "LessEqual",  "Mod",      "NotEqual",
      "Rint",    "Round",        "Sign",     "TopKV2",   "TruncateDiv", "TruncateMod"};
  const auto target = node.attributes.find("DstT");
  if (target == node.attributes.end() || target->second.integers.empty()) return steps.contains(node.op);
  return !is_float(element_type(target->second.integers[0]));
}

class Importer {
 public:
  Importer(const Model& model, std::optional<std::filesystem::path> folder)
      : variables_(model, graph_, std::move(folder)),
        walker_(model, graph_,
                {[](std::string_view op) { return operator_table().contains(op); },
                 [this](const NodeDef& node, Values inputs) { return apply(node, std::move(inputs)); }}) {}

  Graph run(const Ports& ports, const ImportOptions& options) && {
    std::vector<Reference> wanted;
    for (const OutputPort& port : ports.outputs) wanted.push_back(port.tensor);
    const Values results = walker_.walk(feed(ports.inputs, options), wanted);
    try {
      require_no_problem(results);
      require(input_fault_.empty(), "{}", input_fault_);
      require_checks_passed();
    } catch (const InputError& error) {
      if (open_shapes_ && error.what() == input_fault_) std::rethrow_exception(open_shapes_);
      throw;
    }

    std::vector<std::string> guessed;
    for (size_t i = 0; i < results.size(); ++i) {
      const OutputPort& port = ports.outputs[i];
      if (port.guessed && results[i].dead) continue;
      require(!results[i].dead, "output \"{}\" is in a branch that is never taken", port.name);
      require(results[i].is_tensor(), "output \"{}\" is not a tensor of numbers", port.name);
      graph_.output(port.name, ops::convert(graph_, results[i].tensor, *results[i].type));
      if (port.guessed) guessed.push_back('"' + port.name + '"');
    }
    require(!graph_.outputs().empty(),
            "the graph has no tensor that looks like a result\n  name one with --output-name");
    if (!guessed.empty() && options.on_note) {
      options.on_note(
          fmt::format("the graph names no outputs, so they are the tensors that nothing reads: {}\n"
                      "  choose others with --output-name",
                      list_in_words(guessed)));
    }
    return std::move(graph_);
  }

 private:
  void require_checks_passed() const {
    try {
      require_no_problem(walker_.failed_checks());
    } catch (const InputError& error) {
      throw InputError(fmt::format("in a check that the model makes of its own values: {}", error.what()));
    }
  }

  Values apply(const NodeDef& definition, Values inputs) {
    if (is_step(definition)) {
      for (Value& input : inputs) {
        if (input.type && is_half(*input.type))
          input = exact<Value>(graph_, ops::convert(graph_, input.tensor, *input.type));
      }
    }
    Node node(graph_, definition, std::move(inputs), &read_variable_);
    Values outputs = operator_table().at(definition.op).import(node);
    node.finish(outputs);
    return outputs;
  }

  /// A fault in the inputs waits for the walk, so that unsupported operators are told first.
  Value fail_later(const std::string& message) {
    if (input_fault_.empty()) input_fault_ = message;
    return walker_.failure(input_fault_);
  }

  Walker::Feeds feed(const std::vector<InputPort>& ports, const ImportOptions& options) {
    std::vector<DeclaredInput> declared;
    for (const InputPort& port : ports) {
      // A function that was traced but not frozen takes its variables as inputs.
      require(!port.declared.needed || port.type != resource_type, "input \"{}\" is a variable: {}", port.declared.name,
              unfrozen_message);
      declared.push_back(port.declared);
    }
    std::vector<Shape> shapes;
    try {
      shapes = fix_input_shapes(graph_, declared, options);
    } catch (const UnknownName&) {
      throw;
    } catch (const OpenShapes& error) {
      input_fault_ = error.what();
      open_shapes_ = std::current_exception();
    } catch (const InputError& error) {
      input_fault_ = error.what();
    }
    Walker::Feeds feeds;
    for (size_t i = 0; i < ports.size(); ++i) {
      const std::string& name = declared[i].name;
      require(!feeds.contains(ports[i].tensor), "input \"{}\" is the same tensor as another input", name);
      Value& value = feeds[ports[i].tensor];
      try {
        if (!declared[i].needed && !options.values.contains(name)) {
          value = walker_.failure(fmt::format(
              "a branch depends on input \"{}\"\n  fix it with --value, or export the model with it as a constant",
              name));
        } else if (shapes.empty()) {
          value = walker_.failure(input_fault_);
        } else {
          value = exact<Value>(graph_, add_input(graph_, declared[i], element_type(ports[i].type), shapes[i], options));
        }
      } catch (const InputError& error) {
        value = fail_later(fmt::format("input \"{}\": {}", name, error.what()));
      }
    }
    return feeds;
  }

  Graph graph_;
  Variables variables_;
  const Node::VariableReader read_variable_ = [this](const NodeDef& variable) { return variables_.read(variable); };
  Walker walker_;
  std::string input_fault_;
  std::exception_ptr open_shapes_;  ///< If that is the fault.
};

Graph import_model(const Model& model, const std::optional<std::filesystem::path>& folder, const Ports& ports,
                   const ImportOptions& options) {
  return import_or_advise(options,
                          [&](const ImportOptions& tried) { return Importer(model, folder).run(ports, tried); });
}

}  // namespace
}  // namespace nt::tensorflow

namespace nt {

Graph import_frozen_graph(std::string_view bytes, const std::string& name, const ImportOptions& given) {
  const tensorflow::Model model = tensorflow::read_graph(bytes, name);
  ImportOptions options = given;
  const tensorflow::Ports ports = graph_ports(model, options);
  return tensorflow::import_model(model, std::nullopt, ports, options);
}

Graph import_saved_model(const std::filesystem::path& file, const ImportOptions& given) {
  const MappedFile mapped(file);
  require_real_content(mapped.bytes(), file);
  const tensorflow::Model model = tensorflow::read_saved_model(mapped.bytes(), file);
  ImportOptions options = given;
  const tensorflow::Ports ports = signature_ports(model, options);
  Graph graph = tensorflow::import_model(model, file.parent_path(), ports, options);
  graph.source_files = {file};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(file.parent_path() / "variables", ignored)) {
    graph.source_files.push_back(entry.path());
  }
  return graph;
}

}  // namespace nt
