// The definitions of the built-in networks.
#pragma once

#include <map>
#include <string>

#include "models/layers.hpp"

namespace nt::models {

using Dims = std::map<std::string, Extent>;

void resnet_18(Layers& net, const Dims& dims);
void resnet_50(Layers& net, const Dims& dims);
void resnet3d_18(Layers& net, const Dims& dims);
void mobilenet_v2(Layers& net, const Dims& dims);
void squeezenet_1_1(Layers& net, const Dims& dims);
void inception_v3(Layers& net, const Dims& dims);
void yolo_v1(Layers& net, const Dims& dims);
void bert_base(Layers& net, const Dims& dims);

}  // namespace nt::models
