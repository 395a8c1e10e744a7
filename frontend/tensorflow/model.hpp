// A TensorFlow model as plain data, which keeps Protocol Buffers out of the rest of the importer.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/inputs.hpp"

namespace nt::tensorflow {

/// Throws InputError for a type that nettune does not have.
DType element_type(int64_t code);
constexpr int64_t resource_type = 20;

using OpenShape = std::optional<std::vector<DeclaredExtent>>;  ///< Nothing if even the rank is open.

struct Constant {
  Shape shape;
  Array values;  ///< Flat. If there are too few the last one repeats, and none at all means zeros.
  std::vector<std::string> texts;
  std::string problem;  ///< Why there are no values. It matters only if they are used.
};

struct Attribute {
  enum class Kind : uint8_t { other, text, integer, real, flag, type, shape, constant, function, list, types };
  Kind kind = Kind::other;
  std::vector<int64_t> integers;   ///< An integer, a flag or a type is a list of one.
  std::vector<std::string> texts;  ///< A text, or the names of functions.
  double real = 0;
  OpenShape shape;
  std::shared_ptr<const Constant> constant;
};

/// One output of a node, or an argument of a function.
struct Reference {
  std::string node;
  std::string group;  ///< In a function, the name of the operator's output; `index` then counts within that.
  int64_t index = 0;

  /// From "node", "node:1" or "node:group:1".
  static Reference parse(std::string_view text);
  auto operator<=>(const Reference&) const = default;
};

struct NodeDef {
  std::string name;
  std::string op;
  std::vector<Reference> inputs;
  std::vector<std::string> controls;  ///< Nodes that run first.
  std::map<std::string, Attribute, std::less<>> attributes;
};

/// `node "name" (Conv2D)`.
std::string describe(const NodeDef& node);

struct Body {
  std::vector<NodeDef> nodes;
  std::map<std::string, size_t, std::less<>> positions;

  /// Null if there is none.
  const NodeDef* find(std::string_view name) const;
};

struct Function {
  Body body;
  std::vector<std::string> arguments;
  std::vector<Reference> results;
  std::vector<std::string> effects;  ///< Nodes that run though no result needs them.
};

struct SignaturePort {
  std::string name;
  std::string tensor;  ///< Empty for a sparse or ragged one.
  int64_t type = 0;
  OpenShape shape;
};

struct Signature {
  std::vector<SignaturePort> inputs;  ///< Both are sorted by name.
  std::vector<SignaturePort> outputs;
};

struct Model {
  Body graph;
  std::map<std::string, Function, std::less<>> functions;
  int producer = 0;  ///< The version of the graph format.
  // Of a SavedModel.
  std::map<std::string, Signature> signatures;
  std::string restore_node;
};

/// By its first bytes.
enum class Format : uint8_t { other, graph, saved_model };
Format recognise(std::string_view bytes);

/// Each takes the binary or the text form. `name` is for errors.
Model read_graph(std::string_view bytes, const std::string& name);
/// The graph that is tagged "serve".
Model read_saved_model(std::string_view bytes, const std::string& name);

}  // namespace nt::tensorflow
