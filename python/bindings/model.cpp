// Running a model file on the caller's arrays, in place.
#include <deque>

#include "api/loaded_model.hpp"
#include "python/bindings/bindings.hpp"

namespace nt::python {
namespace {

void run_model(LoadedModel& model, const nb::dict& inputs, const nb::list& outputs) {
  std::deque<HostArray> arrays;  // The views point into these.
  std::map<std::string, nettune_tensor> given;
  for (const auto& [key, value] : inputs) {
    const auto name = nb::cast<std::string>(key);
    given[name] = arrays.emplace_back(read_array(value, "input \"" + name + "\"")).view();
  }
  std::vector<nettune_tensor> results;
  for (const nb::handle output : outputs) {
    const std::string role = "output \"" + model.outputs.at(results.size()).name + "\"";
    results.push_back(arrays.emplace_back(writable_array(output, role)).view());
  }
  with_public_errors([&] { model.adopt(); });  // The GIL keeps other threads out of it.
  without_gil([&] { model.run(given, results); });
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<LoadedModel>(module, "Model")
      .def("inputs", [](const LoadedModel& model) { return fields_of(model.inputs); })
      .def("outputs", [](const LoadedModel& model) { return fields_of(model.outputs); })
      .def("threads", [](const LoadedModel& model) { return model.threads; })
      .def("run", run_model);
  module.def("load", [](const std::filesystem::path& path, int threads) {
    return without_gil([&] { return LoadedModel(path, threads); });
  });
}

}  // namespace nt::python
