#include "tests/frontend/harness.hpp"

#include <google/protobuf/text_format.h>
#include <onnx/defs/parser.h>

#include <fstream>

#include "frontend/onnx/model.hpp"
#include "tests/support/compiled.hpp"

namespace nt::testing {

std::vector<Array> run_graph(const Graph& graph, const std::vector<Array>& inputs) {
  const char* target = std::getenv("NETTUNE_TEST_TARGET");
  return run_compiled(graph, inputs, target ? target : "cpu");
}

std::string model_from_text(const std::string& graph, int opset) {
  const std::string text =
      "<ir_version: 8, opset_import: [\"\" : " + std::to_string(opset) + ", \"local\" : 1]>\n" + graph;
  ::onnx::ModelProto model;
  const auto status = ::onnx::OnnxParser::Parse(model, text.c_str());
  ensure(status.IsOK(), status.ErrorMessage());
  return model.SerializeAsString();
}

std::string model_from_fields(const std::string& fields) {
  ::onnx::ModelProto model;
  ensure(google::protobuf::TextFormat::ParseFromString("ir_version: 8 opset_import { version: 17 } " + fields, &model),
         "the test's model does not parse");
  return model.SerializeAsString();
}

std::string with_initializer(const std::string& model, const std::string& name, const Array& values) {
  ::onnx::ModelProto message;
  ensure(message.ParseFromString(model), "the test's model does not parse");
  ::onnx::TensorProto& tensor = *message.mutable_graph()->add_initializer();
  for (const ::onnx::ValueInfoProto& input : message.graph().input()) {
    if (input.name() == name) tensor.set_data_type(input.type().tensor_type().elem_type());
  }
  tensor.set_name(name);
  for (const int64_t extent : values.shape()) tensor.add_dims(extent);
  tensor.set_raw_data(values.data(), values.byte_count());
  return message.SerializeAsString();
}

Array read_tensor_file(const std::filesystem::path& path) {
  ::onnx::ModelProto model;
  model.add_opset_import();
  std::ifstream file(path, std::ios::binary);
  ensure(file && model.mutable_graph()->add_initializer()->ParseFromIstream(&file), "cannot read " + path.string());
  const onnx::TensorDef tensor = onnx::read_model_bytes(model.SerializeAsString()).graph.initializers[0];
  if (!tensor.problem.empty()) throw InputError(tensor.problem);
  return tensor.values;
}

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "nettune-test-XXXXXX";
  ensure(mkdtemp(name.data()) != nullptr, "cannot make a scratch folder");
  path = name;
}

std::filesystem::path ScratchFolder::write(const std::string& name, std::string_view bytes) const {
  std::filesystem::create_directories((path / name).parent_path());
  std::ofstream(path / name, std::ios::binary) << bytes;
  return path / name;
}

}  // namespace nt::testing
