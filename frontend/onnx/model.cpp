#include "frontend/onnx/model.hpp"

#include <onnx/onnx_pb.h>

#include <climits>
#include <cstring>
#include <fstream>

#include "frontend/stored_array.hpp"

namespace nt::onnx {
namespace {

namespace proto = ::onnx;
using ops::require;

// Fields that may be newer than the linked message classes, and then arrive as unknown ones.
constexpr int node_overload_field = 8;
constexpr int function_defaults_field = 11;
constexpr int function_overload_field = 13;

/// The field's texts, or its messages serialised.
std::vector<std::string> newer_field(const google::protobuf::Message& message, int number) {
  std::vector<std::string> values;
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const google::protobuf::FieldDescriptor* known = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!known->is_repeated()) return {reflection.GetString(message, known)};
    for (int i = 0; i < reflection.FieldSize(message, known); ++i) {
      values.push_back(reflection.GetRepeatedMessage(message, known, i).SerializeAsString());
    }
  }
  const google::protobuf::UnknownFieldSet& fields = reflection.GetUnknownFields(message);
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.emplace_back(field.length_delimited());
    }
  }
  return values;
}

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string overloaded_name(const std::string& domain, const std::string& name,
                            const std::vector<std::string>& overload) {
  return qualified_name(domain, name) + (overload.empty() || overload.back().empty() ? "" : ":" + overload.back());
}

int64_t default_opset(const google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto>& imports) {
  int64_t version = 0;
  for (const proto::OperatorSetIdProto& opset : imports) {
    if (is_default_domain(opset.domain())) version = std::max(version, opset.version());
  }
  return version;
}

template <typename Entry>
Array from_field(DType type, const Shape& shape, google::protobuf::RepeatedField<Entry>& field) {
  Array values = array_from_entries(type, shape, std::span(field.data(), field.size()));
  google::protobuf::RepeatedField<Entry>().Swap(&field);
  return values;
}

PortDef read_port(const proto::ValueInfoProto& info) {
  const proto::TypeProto::Tensor& tensor = info.type().tensor_type();
  const bool is_tensor = info.type().has_tensor_type() || info.type().value_case() == proto::TypeProto::VALUE_NOT_SET;
  PortDef port{info.name(), is_tensor, tensor.elem_type()};
  if (tensor.has_shape()) port.shape.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    const bool named = dimension.dim_param() != "?";
    port.shape->push_back({dimension.has_dim_value() ? dimension.dim_value() : -1, named ? dimension.dim_param() : ""});
  }
  return port;
}

/// Takes the messages apart, moving the weights out of them.
class Reader {
 public:
  explicit Reader(ExternalData external) : external_(std::move(external)) {}

  Model read(proto::ModelProto& message) {
    Model model{read(*message.mutable_graph()), default_opset(message.opset_import())};
    for (proto::FunctionProto& source : *message.mutable_functions()) {
      const auto overload = newer_field(source, function_overload_field);
      FunctionDef& function = model.functions[overloaded_name(source.domain(), source.name(), overload)];
      function = {.opset = default_opset(source.opset_import())};
      for (const std::string& name : source.input()) function.body.inputs.push_back({name});
      for (const std::string& name : source.output()) function.body.outputs.push_back({name});
      for (proto::NodeProto& node : *source.mutable_node()) function.body.nodes.push_back(read(node));
      for (const std::string& bytes : newer_field(source, function_defaults_field)) {
        proto::AttributeProto attribute;
        require(attribute.ParseFromString(bytes), "function \"{}\" has a damaged default attribute", source.name());
        function.defaults[attribute.name()] = read(attribute);
      }
    }
    model.weight_files = external_.paths();
    return model;
  }

 private:
  static Shape shape_of(const proto::TensorProto& tensor) { return {tensor.dims().begin(), tensor.dims().end()}; }

  Array values(proto::TensorProto& tensor) {
    return values(tensor, element_type(tensor.data_type()), shape_of(tensor));
  }

  Array values(proto::TensorProto& tensor, DType type, const Shape& shape) {
    require(!tensor.has_segment(), "it is stored in segments, which is not supported");
    if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
      if (is_empty(shape)) return {type, shape};
      std::map<std::string, std::string> entries;
      for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
      const auto [bytes, owner] = external_.read(entries, element_count(shape) * byte_size(type));
      return array_from_bytes(type, shape, bytes, owner);
    }
    if (!tensor.raw_data().empty()) {
      const auto bytes = std::make_shared<const std::string>(std::move(*tensor.mutable_raw_data()));
      return array_from_bytes(type, shape, *bytes, bytes);
    }
    switch (type) {
      case DType::f32: return from_field(type, shape, *tensor.mutable_float_data());
      case DType::f64: return from_field(type, shape, *tensor.mutable_double_data());
      case DType::i64: return from_field(type, shape, *tensor.mutable_int64_data());
      case DType::u32:
      case DType::u64: return from_field(type, shape, *tensor.mutable_uint64_data());
      default: return from_field(type, shape, *tensor.mutable_int32_data());
    }
  }

  /// Each stored element has a flat position, or a row of coordinates.
  Array values(proto::SparseTensorProto& tensor) {
    const Array stored = values(*tensor.mutable_values());
    const Array places = values(*tensor.mutable_indices());
    const Shape shape(tensor.dims().begin(), tensor.dims().end());
    require_writable_constant(shape);
    Array dense(stored.type(), shape);
    const Shape extents = places.shape().size() == 1 ? Shape{dense.size()} : dense.shape();
    require(places.size() == stored.size() * extents.size(), "its sparse indices do not match its values");
    const int64_t width = byte_size(stored.type());
    for (int64_t i = 0, next = 0; i < stored.size(); ++i) {
      int64_t position = 0;
      for (const int64_t extent : extents) {
        const int64_t index = places.integer(next++);
        require(index >= 0 && index < extent, "its sparse index {} is out of range", index);
        position = position * extent + index;
      }
      std::memcpy(dense.mutable_data() + position * width, stored.data() + i * width, width);
    }
    return dense;
  }

  TensorDef contents(const std::string& name, proto::SparseTensorProto& tensor) { return {name, values(tensor)}; }

  TensorDef contents(const std::string& name, proto::TensorProto& tensor) {
    const std::optional<DType> holder = four_bit_holder(tensor.data_type());
    if (!holder) return {name, values(tensor)};
    const Shape shape = shape_of(tensor);
    try {
      return {name, values(tensor, DType::u8, {ceil_div(element_count(shape), 2)}), "",
              FourBitElements{*holder, shape}};
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("its {} elements of four bits are packed in bytes, and {}", to_string(shape), error.what()));
    }
  }

  template <typename Message>
  TensorDef read_tensor(const std::string& name, Message& tensor) {
    try {
      return contents(name, tensor);
    } catch (const InputError& error) {
      return {name, {}, fmt::format("tensor \"{}\": {}", name, error.what())};
    }
  }

  Attribute read(proto::AttributeProto& source) {
    Attribute attribute{.reals = {source.floats().begin(), source.floats().end()},
                        .integers = {source.ints().begin(), source.ints().end()},
                        .texts = {source.strings().begin(), source.strings().end()},
                        .reference = source.ref_attr_name()};
    if (source.type() <= proto::AttributeProto::STRINGS) attribute.kind = static_cast<Attribute::Kind>(source.type());
    switch (source.type()) {
      case proto::AttributeProto::FLOAT: attribute.reals = {source.f()}; break;
      case proto::AttributeProto::INT: attribute.integers = {source.i()}; break;
      case proto::AttributeProto::STRING: attribute.texts = {source.s()}; break;
      case proto::AttributeProto::GRAPH: attribute.graph = std::make_shared<GraphDef>(read(*source.mutable_g())); break;
      case proto::AttributeProto::TENSOR:
        attribute.tensor = std::make_shared<TensorDef>(read_tensor(source.name(), *source.mutable_t()));
        break;
      case proto::AttributeProto::SPARSE_TENSOR:
        attribute.kind = Attribute::Kind::tensor;
        attribute.tensor = std::make_shared<TensorDef>(read_tensor(source.name(), *source.mutable_sparse_tensor()));
        break;
      default: break;
    }
    return attribute;
  }

  NodeDef read(proto::NodeProto& source) {
    const auto overload = newer_field(source, node_overload_field);
    NodeDef node{source.name(),
                 overloaded_name(source.domain(), source.op_type(), overload),
                 {source.input().begin(), source.input().end()},
                 {source.output().begin(), source.output().end()}};
    for (proto::AttributeProto& attribute : *source.mutable_attribute()) {
      require(node.attributes.emplace(attribute.name(), read(attribute)).second,
              "node \"{}\" ({}) has the attribute \"{}\" twice", node.name, node.op, attribute.name());
    }
    return node;
  }

  GraphDef read(proto::GraphProto& source) {
    GraphDef graph;
    for (proto::NodeProto& node : *source.mutable_node()) graph.nodes.push_back(read(node));
    for (proto::TensorProto& tensor : *source.mutable_initializer()) {
      graph.initializers.push_back(read_tensor(tensor.name(), tensor));
    }
    for (proto::SparseTensorProto& tensor : *source.mutable_sparse_initializer()) {
      graph.initializers.push_back(read_tensor(tensor.values().name(), tensor));
    }
    for (const proto::ValueInfoProto& input : source.input()) graph.inputs.push_back(read_port(input));
    for (const proto::ValueInfoProto& output : source.output()) graph.outputs.push_back(read_port(output));
    return graph;
  }

  ExternalData external_;
};

/// Writers put the IR version first, which tells a damaged model from some other file.
void require_complete(const proto::ModelProto& message, bool parsed, std::string_view bytes, const std::string& name) {
  // The operator sets follow the graph, so a file that was cut between the two still parses.
  if (parsed && message.has_graph() && (message.opset_import_size() > 0)) return;
  constexpr char ir_version_tag = 0x08;
  require(bytes.starts_with(ir_version_tag), "{} is not an ONNX model, nor a TensorFlow one", name);
  require(bytes.size() <= INT_MAX, "{} is over the 2 GB that an ONNX file can hold\n  save it with external data",
          name);
  require(!parsed || !message.has_graph() || message.ir_version() >= 3,
          "{} has IR version {}, from before operator sets\n  export it again", name, message.ir_version());
  throw InputError(
      fmt::format("{} is a truncated or damaged ONNX model ({} bytes)\n  copy or export it again", name, bytes.size()));
}

}  // namespace

std::string qualified_name(const std::string& domain, const std::string& name) {
  return is_default_domain(domain) ? name : domain + "." + name;
}

DType element_type(int64_t code) {
  // In the order of their codes.
  static const std::vector<std::string_view> names{
      "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
      "int32",          "int64",      "string",         "bool",       "float16",   "float64",
      "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
      "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
      "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};
  require(code >= 0 && code < names.size(), "the element type {} is unknown", code);
  const std::optional<DType> type = parse_dtype(names[code]);
  require(!four_bit_holder(code),
          "the element type {} is not supported here, but only for dense weights and the results of QuantizeLinear\n"
          "  use an integer of 8 bits",
          names[code]);
  require(type.has_value(), "the element type {} is not supported", names[code]);
  return *type;
}

std::optional<DType> four_bit_holder(int64_t code) {
  constexpr int64_t uint4_code = 21, int4_code = 22;
  if (code != uint4_code && code != int4_code) return std::nullopt;
  return code == int4_code ? DType::i8 : DType::u8;
}

Model read_model(const std::filesystem::path& path) {
  const MappedFile file(path);
  require_real_content(file.bytes(), path);
  // Parsed from a stream: reading through the mapping would hold the weights in memory twice.
  std::ifstream stream(path, std::ios::binary);
  proto::ModelProto message;
  const bool parsed = file.bytes().size() <= INT_MAX && message.ParseFromIstream(&stream);
  require_complete(message, parsed, file.bytes(), path.string());
  return Reader(ExternalData(path)).read(message);
}

Model read_model_bytes(std::string_view bytes, const MemoryFiles& files) {
  proto::ModelProto message;
  const bool parsed = bytes.size() <= INT_MAX && message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  require_complete(message, parsed, bytes, "the data");
  return Reader(ExternalData(files)).read(message);
}

}  // namespace nt::onnx
