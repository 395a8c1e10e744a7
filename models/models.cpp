#include "models/models.hpp"

#include <algorithm>

#include "graph/base/unknown_name.hpp"
#include "models/networks.hpp"

namespace nt {

const std::vector<BuiltinModel>& builtin_models() {
  static const models::Dims batch{{"batch", 1}};
  static const std::vector<BuiltinModel> rows{
      {"resnet-18", "image classifier of 3x3 convolutions; 3x224x224", batch, models::resnet_18},
      {"resnet-50", "image classifier of bottleneck blocks; 3x224x224", batch, models::resnet_50},
      {"resnet3d-18", "video classifier of 3x3x3 convolutions; 3x16x112x112", batch, models::resnet3d_18},
      {"mobilenet-v2", "image classifier of depthwise convolutions; 3x224x224", batch, models::mobilenet_v2},
      {"squeezenet-1.1", "small image classifier with concatenations; 3x224x224", batch, models::squeezenet_1_1},
      {"inception-v3", "image classifier with parallel branches; 3x299x299", batch, models::inception_v3},
      {"yolo-v1", "object detector of 24 convolutions; 3x448x448", batch, models::yolo_v1},
      {"bert-base", "text encoder of 12 transformer layers", {{"batch", 1}, {"sequence", 128}}, models::bert_base},
  };
  return rows;
}

bool is_builtin(std::string_view name) { return std::ranges::count(builtin_models(), name, &BuiltinModel::name) > 0; }

Graph build_builtin(std::string_view name, const std::map<std::string, Extent>& dims) {
  const auto row = std::ranges::find(builtin_models(), name, &BuiltinModel::name);
  ops::require(row != builtin_models().end(), "there is no built-in network \"{}\"\n  list them with: nettune models",
               name);
  models::Dims chosen = row->dims;
  std::string known;
  for (const auto& entry : chosen) known += (known.empty() ? "" : ", ") + entry.first;
  for (const auto& [symbol, extent] : dims) {
    if (!chosen.contains(symbol)) {
      throw UnknownName(UnknownName::Kind::dimension, symbol,
                        fmt::format("{} has no dimension \"{}\"\n  it has: {}", name, symbol, known));
    }
    ops::require(extent.least() > 0, "the dimension {} must be positive, not {}", symbol, extent);
    chosen[symbol] = extent;
  }
  models::Layers net;
  row->build(net, chosen);
  return std::move(net.graph);
}

}  // namespace nt
