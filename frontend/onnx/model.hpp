// An ONNX model as plain data, which keeps Protocol Buffers out of the rest of the importer.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/inputs.hpp"
#include "frontend/onnx/external_data.hpp"

namespace nt::onnx {

/// How the table of operators names one: "Conv" in the default domain, and "com.microsoft.Gelu" in another.
std::string qualified_name(const std::string& domain, const std::string& name);

/// Throws InputError for a type that nettune does not have.
DType element_type(int64_t code);
/// For int4 and uint4, the 8-bit type of the same sign. For any other type, nothing.
std::optional<DType> four_bit_holder(int64_t code);

struct FourBitElements {
  DType holder = DType::u8;
  Shape shape;
};

struct TensorDef {
  std::string name;
  Array values;
  std::string problem;  ///< Why there are no values. It matters only if the tensor is used.
  /// If it is set, `values` is a vector of uint8 with two of these elements in each byte, the first in the low half.
  std::optional<FourBitElements> four_bits;
};

struct GraphDef;

struct Attribute {
  /// Numbered as in the file.
  enum class Kind : uint8_t {
    other = 0,
    real = 1,
    integer = 2,
    text = 3,
    tensor = 4,
    graph = 5,
    reals = 6,
    integers = 7,
    texts = 8
  };
  Kind kind = Kind::other;
  std::vector<double> reals;  ///< A single value is a list of one.
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
  std::shared_ptr<const TensorDef> tensor;
  std::shared_ptr<const GraphDef> graph;
  std::string reference;  ///< In a function: the caller's attribute that this one stands for.
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  std::string name;
  std::string op;                   ///< "Conv"; outside the default domain, "domain.Name" or "domain.Name:overload".
  std::vector<std::string> inputs;  ///< An omitted one has an empty name, as has an unwanted output.
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct PortDef {
  std::string name;
  bool is_tensor = true;
  int element_type = 0;  ///< Zero if it is not declared.
  std::optional<std::vector<DeclaredExtent>> shape;
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::vector<TensorDef> initializers;
  std::vector<PortDef> inputs;
  std::vector<PortDef> outputs;
};

struct FunctionDef {
  GraphDef body;
  Attributes defaults;
  int64_t opset = 0;  ///< Of the default domain; zero if it is not imported.
};

struct Model {
  GraphDef graph;
  int64_t opset = 0;
  std::map<std::string, FunctionDef> functions;  ///< Named as in NodeDef::op.
  std::vector<std::string> weight_files;
};

Model read_model(const std::filesystem::path& path);
Model read_model_bytes(std::string_view bytes, const MemoryFiles& files = {});

}  // namespace nt::onnx
