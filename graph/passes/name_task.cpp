#include <algorithm>

#include "graph/passes/partition.hpp"

namespace nt {
namespace {

/// Keeps a name within a table's column.
constexpr size_t most_words = 5;

/// The name of a normalisation that the model spells out in means and arithmetic; otherwise empty.
std::string spelled_out_normalisation(const Dataflow& flow, const std::vector<int>& group) {
  int squares = 0;
  int means = 0;
  for (const int id : group) {
    const LiveStage& stage = flow.stages.at(id);
    const std::optional<Contraction> sum = find_contraction(stage.axes, stage.body);
    if (!sum) continue;
    const auto is_mean = [](const auto& entry) { return entry.second.starts_with("mean "); };
    if (id == group.back() || std::ranges::none_of(stage.labels, is_mean)) return "";
    ++(sum->is_product() && sum->operands[0] == sum->operands[1] ? squares : means);
  }
  if (squares != 1 || means > 1) return "";
  return (means == 1 ? "layer_norm " : "rms_norm ") + to_string(flow.graph.tensor(group.back()).shape);
}

}  // namespace

std::string name_task(const Dataflow& flow, const std::vector<int>& group) {
  std::string name = spelled_out_normalisation(flow, group);
  if (!name.empty()) return name;
  std::map<int, std::string> labels;
  for (const int id : group) labels.insert(flow.stages.at(id).labels.begin(), flow.stages.at(id).labels.end());
  std::vector<std::string> words;
  std::vector<std::string> mains;
  for (const auto& [id, label] : labels) {
    const std::string word = label.substr(0, label.find(' '));
    if (name.empty() && word != label) {
      name = label;
    } else if (!word.empty() && std::ranges::find(words, word) == words.end()) {
      words.push_back(word);
      if (word != label) mains.push_back(word);
    }
  }
  if (group.size() > 1 && !mains.empty()) words = mains;
  if (name.empty()) {
    name = (words.empty() ? "copy" : words[0]) + " " + to_string(flow.graph.tensor(group.back()).shape);
    if (!words.empty()) words.erase(words.begin());
  }
  for (size_t i = 0; i < std::min(words.size(), most_words); ++i) name += (i == 0 ? " +" : "+") + words[i];
  return words.size() > most_words ? name + "+..." : name;
}

}  // namespace nt
