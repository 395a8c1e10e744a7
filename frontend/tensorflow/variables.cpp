#include "frontend/tensorflow/variables.hpp"

#include "frontend/tensorflow/walker.hpp"

namespace nt::tensorflow {
namespace {

using ops::require;

/// A variable's name is not its key in the checkpoint. The graph that restores the model says which goes with which,
/// so it is walked with keys in place of tensors.
std::map<const NodeDef*, std::string> checkpoint_keys(const Model& model) {
  std::map<const NodeDef*, std::string> keys;
  const auto apply = [&](const NodeDef& node, Values inputs) {
    inputs.resize(std::max<size_t>(inputs.size(), 2));
    Values outputs(1);
    if (node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable") outputs[0].variable = &node;
    if (const auto value = node.attributes.find("value"); value != node.attributes.end() && value->second.constant) {
      outputs[0].texts = &value->second.constant->texts;
    }
    if (node.op == "RestoreV2" && inputs[1].texts) {
      outputs.clear();
      for (const std::string& key : *inputs[1].texts) outputs.emplace_back().checkpoint_key = &key;
    }
    if ((node.op == "AssignVariableOp" || node.op == "Assign") && inputs[1].checkpoint_key) {
      keys[inputs[0].variable] = *inputs[1].checkpoint_key;
    }
    return outputs;
  };
  Graph unused;
  Walker(model, unused, {[](std::string_view) { return true; }, apply}).walk({}, {}, {model.restore_node});
  return keys;
}

void require_declared_form(const NodeDef& variable, const Array& values) {
  const auto type = variable.attributes.find("dtype"), shape = variable.attributes.find("shape");
  const bool fits =
      (type == variable.attributes.end() || type->second.integers.empty() ||
       element_type(type->second.integers[0]) == values.type()) &&
      (shape == variable.attributes.end() || !shape->second.shape || allows(*shape->second.shape, values.shape()));
  require(fits,
          "the variable \"{}\" is saved as {} {}, which is not what the graph declares\n"
          "  partitioned variables are not supported; or is the variables folder from another export?",
          variable.name, to_string(values.type()), to_string(values.shape()));
}

}  // namespace

const char* const unfrozen_message =
    "the graph has unfrozen variables, whose values are not in the file\n"
    "  give the SavedModel folder, or freeze the graph with: "
    "tf.compat.v1.graph_util.convert_variables_to_constants(session, graph_def, output_names)";

Value Variables::read(const NodeDef& variable) {
  if (const auto found = values_.find(&variable); found != values_.end()) return found->second;
  require(folder_.has_value(), "\"{}\" is a variable: {}", variable.name, unfrozen_message);
  if (!keys_) keys_ = checkpoint_keys(model_);
  require(keys_->contains(&variable), "the variable \"{}\" is not saved with the model", variable.name);
  if (!bundle_) bundle_.emplace(*folder_ / "variables" / "variables");
  const Array values = bundle_->read(keys_->at(&variable));
  require_declared_form(variable, values);
  return values_[&variable] = exact<Value>(graph_, graph_.constant(values));
}

}  // namespace nt::tensorflow
