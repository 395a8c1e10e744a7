#include "api/network.hpp"

#include "api/errors.hpp"

const std::vector<std::string>& nettune::Network::notes() const { return state_->notes; }

nettune::TaskTable nettune::Network::tasks(const CompileOptions& options) const {
  return nt::with_public_errors([&] {
    nt::Builder builder;
    return tabulate_tasks(state_->partition.tasks, nt::gather_knowledge(state_->partition.tasks, options, builder));
  });
}
