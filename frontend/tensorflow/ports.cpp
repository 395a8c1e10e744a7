#include "frontend/tensorflow/ports.hpp"

#include <algorithm>
#include <set>

#include "frontend/tensorflow/node.hpp"

namespace nt::tensorflow {
namespace {

using ops::require;

/// Before this version of the format, a placeholder of open rank was written as a scalar.
constexpr int scalars_are_declared_since = 22;
constexpr size_t most_listed = 12;

template <typename Items, typename Name>
std::string quoted_list(const Items& items, const Name& name) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back('"' + std::invoke(name, item) + '"');
  if (names.size() > most_listed) {
    names[most_listed - 1] = fmt::format("{} more", names.size() - most_listed + 1);
    names.resize(most_listed);
  }
  return list_in_words(names);
}

/// TensorFlow names no dimension. An open first one is nearly always the batch.
OpenShape with_batch_named(OpenShape shape) {
  if (shape && !shape->empty() && shape->front().extent < 0) shape->front().symbol = "batch";
  return shape;
}

std::string without_output_number(const std::string& name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

void drop_output_numbers(ImportOptions& options) {
  std::map<std::string, std::vector<Sizes>> shapes;
  for (const auto& [name, shape] : options.shapes) {
    const auto entry = shapes.emplace(without_output_number(name), shape).first;
    require(entry->second == shape, "--shape gives \"{}\" two different values", entry->first);
  }
  options.shapes = std::move(shapes);
  decltype(options.values) values;
  for (const auto& [name, value] : options.values) {
    const auto [entry, is_new] = values.emplace(without_output_number(name), value);
    require(is_new, "--value gives \"{}\" twice", entry->first);
  }
  options.values = std::move(values);
}

/// Marks the inputs that the outputs' values depend on, and those of the checks that run before them.
void mark_needed(const Body& graph, Ports& ports) {
  std::map<Reference, DeclaredInput*> fed;
  for (InputPort& input : ports.inputs) (fed[input.tensor] = &input.declared)->needed = false;
  // Each tensor comes with whether its value is needed, or only that its node has run.
  std::vector<std::pair<Reference, bool>> pending;
  for (const OutputPort& output : ports.outputs) pending.emplace_back(output.tensor, true);
  for (std::set<std::pair<const NodeDef*, bool>> seen; !pending.empty();) {
    auto [tensor, for_value] = std::move(pending.back());
    pending.pop_back();
    if (fed.contains(tensor)) {
      fed[tensor]->needed |= for_value;
    } else if (const NodeDef* node = graph.find(tensor.node); node && seen.emplace(node, for_value).second) {
      const bool may_check = node->op == "CheckNumerics" || node->op == "If" || node->op == "StatefulPartitionedCall";
      for (const Reference& input : node->inputs) {
        pending.emplace_back(input, node->op == "Assert" ? &input == &node->inputs[0] : for_value || may_check);
      }
      for (const std::string& name : node->controls) pending.emplace_back(Reference{name}, false);
    }
  }
}

bool gives_data(std::string_view op) {
  return !(op == "NoOp" || op == "Assert" || op == "Placeholder" || op == "PlaceholderWithDefault" ||
           op.starts_with("Save") || op.starts_with("Restore") || op.starts_with("Assign") || op.starts_with("Apply") ||
           op.starts_with("ResourceApply") || op.ends_with("Summary") || op == "PrintV2");
}

/// How many of a sink's outputs are results, as against the bookkeeping of a batch norm or a Merge.
int64_t result_count(const Model& model, const NodeDef& node) {
  const auto attribute = [&](const char* name) {
    return node.attributes.contains(name) ? node.attributes.at(name) : Attribute();
  };
  for (const char* name : {"num_split", "num"}) {
    const std::vector<int64_t> count = attribute(name).integers;
    if (!count.empty()) return std::clamp<int64_t>(count[0], 1, 1 << 16);
  }
  for (const char* name : {"f", "then_branch", "body"}) {
    const std::vector<std::string> callee = attribute(name).texts;
    if (!callee.empty() && model.functions.contains(callee[0]))
      return std::ssize(model.functions.at(callee[0]).results);
  }
  return node.op == "IdentityN" ? std::ssize(node.inputs) : node.op == "TopKV2" ? 2 : 1;
}

/// The nodes that depend on an input and that nothing reads.
std::vector<OutputPort> data_sinks(const Model& model, const std::vector<InputPort>& inputs) {
  std::map<std::string_view, std::vector<const NodeDef*>> readers;
  std::set<std::string_view> guards;
  for (const NodeDef& node : model.graph.nodes) {
    for (const Reference& input : node.inputs) {
      if (node.op != "Assert" && !node.op.ends_with("Summary")) readers[input.node].push_back(&node);
    }
    if (node.op != "NoOp") guards.insert(node.controls.begin(), node.controls.end());
    if (node.op == "Assert") {
      // Its condition is no result, but what it prints may be.
      if (!node.inputs.empty()) guards.insert(node.inputs[0].node);
    }
  }
  std::set<std::string_view> varying;
  std::vector<std::string_view> pending;
  for (const InputPort& input : inputs) pending.emplace_back(input.tensor.node);
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (!varying.insert(name).second) continue;
    for (const NodeDef* reader : readers[name]) pending.emplace_back(reader->name);
  }
  std::vector<OutputPort> sinks;
  for (const NodeDef& node : model.graph.nodes) {
    if (!readers[node.name].empty() || guards.contains(node.name) || !gives_data(node.op)) continue;
    if (!inputs.empty() && !varying.contains(node.name)) continue;
    for (int64_t index = 0, count = result_count(model, node); index < count; ++index) {
      sinks.push_back({index == 0 ? node.name : fmt::format("{}:{}", node.name, index), {node.name, "", index}, true});
    }
  }
  return sinks;
}

void add_once(std::vector<OutputPort>& outputs, OutputPort output) {
  if (std::ranges::count(outputs, output.name, &OutputPort::name) == 0) outputs.push_back(std::move(output));
}

Reference dense_tensor(const SignaturePort& port) {
  require(!port.tensor.empty(), "\"{}\" is a sparse or ragged tensor, which is not supported", port.name);
  return Reference::parse(port.tensor);
}

}  // namespace

Ports graph_ports(const Model& model, ImportOptions& options) {
  require(options.signature.empty(), "--signature applies only to a SavedModel, and this is a frozen graph");
  drop_output_numbers(options);
  Ports ports;
  Graph unused;
  for (const NodeDef& definition : model.graph.nodes) {
    const bool is_given = options.shapes.contains(definition.name);
    if (definition.op != "Placeholder" && !(definition.op == "PlaceholderWithDefault" && is_given)) continue;
    Node node(unused, definition, {});
    try {
      OpenShape shape = node.has("shape") ? node.attribute("shape", Attribute::Kind::shape).shape : std::nullopt;
      if (shape && shape->empty() && model.producer < scalars_are_declared_since) shape.reset();
      ports.inputs.push_back({{definition.name, with_batch_named(shape)},
                              {definition.name},
                              node.attribute("dtype", Attribute::Kind::type).integers[0]});
    } catch (const InputError& error) {
      throw InputError(describe(definition) + ": " + error.what());
    }
  }
  const std::vector<OutputPort> sinks = data_sinks(model, ports.inputs);
  for (const std::string& name : options.output_names) {
    const Reference tensor = Reference::parse(name);
    require(model.graph.find(tensor.node) != nullptr, "the model has no tensor \"{}\"\n  those that nothing reads: {}",
            name, quoted_list(sinks, &OutputPort::name));
    add_once(ports.outputs, {name, tensor});
  }
  if (ports.outputs.empty()) ports.outputs = sinks;
  require(!ports.outputs.empty(), "the graph has no tensor that looks like a result\n  name one with --output-name");
  mark_needed(model.graph, ports);
  return ports;
}

Ports signature_ports(const Model& model, ImportOptions& options) {
  const std::string name = options.signature.empty() ? "serving_default" : options.signature;
  require(!model.signatures.empty(),
          "the SavedModel has no signatures\n  export it with: model.export(\"saved_model\"), or "
          "tf.saved_model.save(module, \"saved_model\", signatures=function)");
  require(model.signatures.contains(name),
          "the SavedModel has no signature \"{}\"\n  choose one with --signature; it has: {}", name,
          quoted_list(model.signatures, [](const auto& entry) { return entry.first; }));
  const Signature& signature = model.signatures.at(name);
  if (std::ranges::none_of(signature.inputs, [](const SignaturePort& port) { return port.name.ends_with(":0"); })) {
    drop_output_numbers(options);
  }
  Ports ports;
  for (const SignaturePort& port : signature.inputs) {
    ports.inputs.push_back({{port.name, with_batch_named(port.shape)}, dense_tensor(port), port.type});
  }
  for (const std::string& wanted : options.output_names) {
    const auto port = std::ranges::find_if(signature.outputs, [&](const SignaturePort& output) {
      return output.name == wanted || output.name + ":0" == wanted;
    });
    const Reference tensor = port != signature.outputs.end() ? dense_tensor(*port) : Reference::parse(wanted);
    require(port != signature.outputs.end() || model.graph.find(tensor.node) != nullptr,
            "the signature \"{}\" has no output \"{}\"\n  its outputs: {}", name, wanted,
            quoted_list(signature.outputs, &SignaturePort::name));
    add_once(ports.outputs, {wanted, tensor});
  }
  if (!ports.outputs.empty()) {
    mark_needed(model.graph, ports);
    return ports;
  }
  for (const SignaturePort& port : signature.outputs) add_once(ports.outputs, {port.name, dense_tensor(port)});
  require(!ports.outputs.empty(), "the signature \"{}\" has no outputs", name);
  return ports;
}

}  // namespace nt::tensorflow
