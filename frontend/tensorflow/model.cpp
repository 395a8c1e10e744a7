#include "frontend/tensorflow/model.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>

#include "frontend/stored_array.hpp"
#include "frontend/tensorflow/messages.pb.h"
#include "graph/ops/operands.hpp"

namespace nt::tensorflow {
namespace {

namespace proto = ::nettune_tensorflow;
using ops::require;

/// The name of the first field, if the bytes are in the text form.
std::string_view first_text_field(std::string_view bytes) {
  const auto skip = [&](size_t count) { bytes.remove_prefix(std::min(count, bytes.size())); };
  for (skip(bytes.find_first_not_of(" \t\r\n")); bytes.starts_with('#'); skip(bytes.find_first_not_of(" \t\r\n"))) {
    // A binary graph whose first node has 35 bytes starts with a line end and "#" too.
    if (bytes.starts_with("#\n") && bytes.size() > 2 && bytes[2] < ' ' && bytes[2] != '\n') return "";
    skip(bytes.find('\n'));
  }
  const std::string_view word = bytes.substr(0, bytes.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
  skip(word.size());
  skip(bytes.find_first_not_of(' '));
  return bytes.starts_with('{') || bytes.starts_with(':') || bytes.starts_with('<') ? word : "";
}

Format text_format(std::string_view bytes) {
  const std::string_view field = first_text_field(bytes);
  if (field == "node" || field == "library" || field == "versions") return Format::graph;
  return field == "saved_model_schema_version" || field == "meta_graphs" ? Format::saved_model : Format::other;
}

struct FirstError final : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int, absl::string_view message) override { keep(line, std::string(message)); }
#else
  void AddError(int line, int, const std::string& message) override { keep(line, message); }
#endif
  void keep(int line, const std::string& message) {
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, message);
  }
  std::string text;
};

void parse(std::string_view bytes, google::protobuf::Message& message, const std::string& name) {
  require(bytes.size() <= INT_MAX, "{} is over the 2 GB that a TensorFlow graph can hold", name);
  google::protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()));
  if (text_format(bytes) == Format::other) {
    require(message.ParseFromZeroCopyStream(&stream),
            "{} is a truncated or damaged TensorFlow model ({} bytes)\n  copy or export it again", name, bytes.size());
    return;
  }
  constexpr int deepest_message = 100;
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(deepest_message);
  parser.RecordErrorsTo(&error);
  const bool parsed = parser.Parse(&stream, &message);
  require(parsed, "{} is not a valid TensorFlow model in text form: {}", name, error.text);
}

OpenShape read(const proto::TensorShape& shape) {
  if (shape.unknown_rank()) return std::nullopt;
  std::vector<DeclaredExtent> dimensions;
  for (const auto& dimension : shape.dim()) dimensions.push_back({dimension.size()});
  return dimensions;
}

template <typename Entry>
Array from_field(DType type, const google::protobuf::RepeatedField<Entry>& field) {
  return array_from_entries(type, {field.size()}, std::span(field.data(), field.size()));
}

Array stored_values(proto::Constant& source, int64_t count) {
  const DType type = element_type(source.dtype());
  if (!source.tensor_content().empty()) {
    const auto bytes = std::make_shared<const std::string>(std::move(*source.mutable_tensor_content()));
    return array_from_bytes(type, {count}, *bytes, bytes);
  }
  switch (type) {
    case DType::f32: return from_field(type, source.float_val());
    case DType::f64: return from_field(type, source.double_val());
    case DType::f16:
    case DType::bf16: return from_field(type, source.half_val());
    case DType::i64: return from_field(type, source.int64_val());
    case DType::u32: return from_field(type, source.uint32_val());
    case DType::u64: return from_field(type, source.uint64_val());
    case DType::boolean: return from_field(type, source.bool_val());
    default: return from_field(type, source.int_val());
  }
}

Constant read(proto::Constant& source) {
  Constant constant{.texts = {source.string_val().begin(), source.string_val().end()}};
  for (const auto& dimension : source.tensor_shape().dim()) constant.shape.push_back(dimension.size());
  try {
    constant.values = stored_values(source, element_count(constant.shape));
    require(constant.values.size() <= element_count(constant.shape), "it holds {} values, but its shape is {}",
            constant.values.size(), to_string(constant.shape));
  } catch (const InputError& error) {
    constant.problem = error.what();
  }
  return constant;
}

Attribute read(proto::Attribute& source) {
  using enum Attribute::Kind;
  switch (source.value_case()) {
    case proto::Attribute::kS: return {.kind = text, .texts = {source.s()}};
    case proto::Attribute::kI: return {integer, {source.i()}};
    case proto::Attribute::kF: return {.kind = real, .real = source.f()};
    case proto::Attribute::kB: return {flag, {source.b()}};
    case proto::Attribute::kType: return {type, {source.type()}};
    case proto::Attribute::kShape: return {.kind = shape, .shape = read(source.shape())};
    case proto::Attribute::kTensor:
      return {.kind = constant, .constant = std::make_shared<Constant>(read(*source.mutable_tensor()))};
    case proto::Attribute::kFunc: return {.kind = function, .texts = {source.func().name()}};
    case proto::Attribute::kList: {
      const proto::Attribute::List& items = source.list();
      Attribute attribute{items.type_size() > 0 ? types : list, {items.i().begin(), items.i().end()}};
      for (const auto& callee : items.func()) attribute.texts.push_back(callee.name());
      return attribute;
    }
    default: return {};
  }
}

Body read(google::protobuf::RepeatedPtrField<proto::Node>& nodes) {
  Body body;
  for (proto::Node& source : nodes) {
    require(body.positions.emplace(source.name(), body.nodes.size()).second, "the graph has two nodes named \"{}\"",
            source.name());
    NodeDef& node = body.nodes.emplace_back(NodeDef{source.name(), source.op()});
    for (const std::string& input : source.input()) {
      if (input.starts_with('^')) {
        node.controls.push_back(input.substr(1));
      } else {
        node.inputs.push_back(Reference::parse(input));
      }
    }
    // Those that start with an underscore are hints to TensorFlow's own runtime.
    for (auto& entry : *source.mutable_attr()) {
      if (!entry.key().starts_with('_')) node.attributes[entry.key()] = read(*entry.mutable_value());
    }
  }
  return body;
}

Function read(proto::Function& source) {
  Function function{read(*source.mutable_node_def())};
  for (const auto& argument : source.signature().input_arg()) function.arguments.push_back(argument.name());
  std::map<std::string, std::string> results;
  for (const auto& entry : source.ret()) results[entry.key()] = entry.value();
  for (const auto& result : source.signature().output_arg()) {
    function.results.push_back(Reference::parse(results[result.name()]));
  }
  for (const auto& entry : source.control_ret()) function.effects.push_back(entry.value());
  return function;
}

Model read(proto::Graph& source) {
  Model model{.graph = read(*source.mutable_node()), .producer = source.versions().producer()};
  for (proto::Function& function : *source.mutable_library()->mutable_function()) {
    model.functions[function.signature().name()] = read(function);
  }
  return model;
}

std::vector<SignaturePort> read(const google::protobuf::RepeatedPtrField<proto::Signature::Entry>& entries) {
  std::vector<SignaturePort> ports;
  for (const auto& entry : entries) {
    const proto::Signature::Port& port = entry.value();
    ports.push_back(
        {entry.key(), port.name(), port.dtype(), port.has_tensor_shape() ? read(port.tensor_shape()) : std::nullopt});
  }
  std::ranges::sort(ports, {}, &SignaturePort::name);
  return ports;
}

}  // namespace

DType element_type(int64_t code) {
  // In the order of their codes.
  static const std::vector<std::string_view> names{
      "undefined", "float32", "float64",    "int32",   "uint8",    "int16",   "int8",     "string",
      "complex64", "int64",   "bool",       "qint8",   "quint8",   "qint32",  "bfloat16", "qint16",
      "quint16",   "uint16",  "complex128", "float16", "resource", "variant", "uint32",   "uint64"};
  constexpr int64_t reference_offset = 100;
  if (code > reference_offset) code -= reference_offset;
  require(code >= 0 && code < names.size(), "the element type {} is not supported", code);
  const std::optional<DType> type = parse_dtype(names[code]);
  require(type.has_value(), "the element type {} is not supported", names[code]);
  return *type;
}

Reference Reference::parse(std::string_view text) {
  const size_t first = text.find(':'), last = text.rfind(':');
  Reference reference{std::string(text.substr(0, first))};
  if (first == std::string_view::npos) return reference;
  const auto [end, error] = std::from_chars(text.data() + last + 1, text.data() + text.size(), reference.index);
  if (error != std::errc() || end != text.data() + text.size() || reference.index < 0) return {std::string(text)};
  if (last > first) reference.group = text.substr(first + 1, last - first - 1);
  return reference;
}

std::string describe(const NodeDef& node) { return fmt::format("node \"{}\" ({})", node.name, node.op); }

const NodeDef* Body::find(std::string_view name) const {
  const auto found = positions.find(name);
  return found == positions.end() ? nullptr : &nodes[found->second];
}

Format recognise(std::string_view bytes) {
  if (const Format text = text_format(bytes); text != Format::other) return text;
  // An ONNX model starts with its IR version, in the place where a SavedModel has a 1 and then its graphs.
  if (bytes.starts_with("\x08\x01\x12")) return Format::saved_model;
  // A graph starts with its first node: a tag, a length, and the tag of the node's name.
  size_t end = 1;
  while (end < bytes.size() && static_cast<unsigned char>(bytes[end]) >= 0x80) ++end;
  const bool has_field = bytes.starts_with('\n') && end + 1 < bytes.size();
  return has_field && (bytes[end + 1] == '\n' || bytes[end + 1] == '\x12') ? Format::graph : Format::other;
}

Model read_graph(std::string_view bytes, const std::string& name) {
  // A MetaGraph starts as a graph does, but has its nodes where a graph has its functions.
  proto::Graph message;
  std::exception_ptr failure;
  try {
    parse(bytes, message, name);
  } catch (const InputError&) {
    failure = std::current_exception();
  }
  if (proto::MetaGraph meta; (failure || message.node_size() <= 1) && bytes.size() <= INT_MAX &&
                             meta.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    require(!meta.has_saver_def(),
            "{} is the MetaGraph of a checkpoint\n  restore it, and export it with: "
            "tf.compat.v1.saved_model.simple_save(session, \"saved_model\", inputs, outputs)",
            name);
  }
  if (failure) std::rethrow_exception(failure);
  require(message.node_size() > 0, "{} is a TensorFlow graph with no nodes", name);
  return read(message);
}

Model read_saved_model(std::string_view bytes, const std::string& name) {
  proto::SavedModel message;
  parse(bytes, message, name);
  proto::MetaGraph* chosen = nullptr;
  std::vector<std::string> all_tags;
  for (proto::MetaGraph& graph : *message.mutable_meta_graphs()) {
    const auto& tags = graph.meta_info_def().tags();
    for (const std::string& tag : tags) all_tags.push_back('"' + tag + '"');
    // Further tags mark a variant for some device.
    const bool is_plainer = !chosen || tags.size() < chosen->meta_info_def().tags_size();
    if (std::count(tags.begin(), tags.end(), "serve") > 0 && is_plainer) chosen = &graph;
  }
  require(chosen != nullptr, "{} has no graph with the tag \"serve\"\n  its tags: {}", name, list_in_words(all_tags));
  Model model = read(*chosen->mutable_graph_def());
  model.restore_node = Reference::parse(chosen->saver_def().restore_op_name()).node;
  for (const auto& entry : chosen->signature_def()) {
    if (entry.key().starts_with("__saved_model")) continue;
    model.signatures[entry.key()] = {read(entry.value().inputs()), read(entry.value().outputs())};
  }
  return model;
}

}  // namespace nt::tensorflow
