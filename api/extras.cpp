#include "api/extras.hpp"

#include "api/network.hpp"
#include "api/te/nodes.hpp"
#include "runtime/cpu/machine.hpp"
#include "runtime/gpu/info.hpp"
#include "runtime/version.hpp"

namespace nt {
namespace {

std::vector<nettune::Port> public_ports(const std::vector<Port>& ports) {
  std::vector<nettune::Port> result;
  for (const auto& [name, tensor] : ports) {
    nettune::Port& port = result.emplace_back(nettune::Port{name, te::public_type(tensor.type), {}});
    for (const Extent& extent : tensor.shape) {
      port.shape.push_back(extent.most());
      if (varies(tensor.shape)) port.axes.push_back(extent.varies() ? to_string(extent) : "");
    }
  }
  return result;
}

}  // namespace

const char* release() { return runtime::version(); }
bool is_gpu_target(const std::string& target) { return runtime::names_gpu(target); }
int default_threads() { return runtime::default_thread_count(); }

std::vector<nettune::Port> inputs_of(const nettune::Network& network) {
  return public_ports(given_inputs(network.state().flow.graph));
}

std::vector<nettune::Port> outputs_of(const nettune::Network& network) {
  return public_ports(given_outputs(network.state().flow.graph));
}

}  // namespace nt
