#include "api/runner.hpp"

#include <algorithm>
#include <random>

#include "graph/base/error.hpp"
#include "opsched/measure/wire/model_protocol.hpp"
#include "opsched/measure/wire/protocol.hpp"
#include "runtime/context.hpp"
#include "runtime/error.hpp"

namespace nt {
namespace {

using runtime::PortInfo;
using Action = ModelRequest::Action;

/// The user sets no timeout for a whole network. This one is long, because the network may run under an emulator.
constexpr Seconds model_timeout = std::chrono::hours(1);

std::vector<Array> arrays_for(const std::vector<PortInfo>& ports) {
  std::vector<Array> arrays;
  for (const PortInfo& port : ports) arrays.emplace_back(dtype_of(port.type), port.shape);
  return arrays;
}

NamedArrays generated_inputs(const std::vector<PortInfo>& ports, int64_t integer) {
  constexpr int steps = 64;
  std::minstd_rand random;
  NamedArrays arrays;
  for (const PortInfo& port : ports) {
    Array array(dtype_of(port.type), port.shape);
    for (int64_t i = 0; i < array.size(); ++i) {
      if (is_float(array.type())) {
        array.set_real(i, static_cast<double>(1 + random() % steps) / steps);
      } else {
        array.set_integer(i, integer);
      }
    }
    arrays[port.name] = array;
  }
  return arrays;
}

class LocalRunner final : public Runner {
 public:
  LocalRunner(const std::string& path, int threads)
      : context_(std::make_shared<const runtime::Model>(path), threads),
        outputs_(arrays_for(manifest().outputs)),
        output_views_(views_of(outputs_, manifest().outputs)) {}

  const runtime::Manifest& manifest() const override { return context_.model().manifest(); }
  int threads() const override { return context_.threads(); }
  const std::vector<Array>& outputs() override { return outputs_; }

  void bind(std::vector<Array> inputs) override {
    inputs_ = std::move(inputs);
    input_views_ = views_of(inputs_, manifest().inputs);
  }

  double run(std::span<double> step_ms) override {
    const auto start = std::chrono::steady_clock::now();
    context_.run(input_views_, output_views_, step_ms);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  runtime::Context context_;
  std::vector<Array> inputs_, outputs_;
  std::vector<nettune_tensor> input_views_, output_views_;
};

class RemoteRunner final : public Runner {
 public:
  RemoteRunner(const std::string& path, int threads, Host host) : host_(std::move(host)) {
    runtime::ModelFile file = runtime::open_model_file(path);
    manifest_ = std::move(file.manifest);
    ModelRequest request{.name = path, .threads = threads};
    request.data.emplace_back(reinterpret_cast<const char*>(file.content->data()), file.content->size());
    loaded_ = ask(std::move(request));
  }

  const runtime::Manifest& manifest() const override { return manifest_; }
  int threads() const override { return loaded_.threads; }

  void bind(std::vector<Array> inputs) override {
    ModelRequest request{Action::bind};
    for (const Array& input : inputs) {
      request.data.emplace_back(reinterpret_cast<const char*>(input.data()), input.byte_count());
    }
    ask(std::move(request));
  }

  double run(std::span<double> step_ms) override {
    outputs_.clear();
    const ModelReply reply = ask({step_ms.empty() ? Action::run : Action::profile});
    ensure(reply.step_ms.size() == step_ms.size(), "the worker timed another number of steps");
    std::ranges::copy(reply.step_ms, step_ms.begin());
    return reply.ms;
  }

  const std::vector<Array>& outputs() override {
    if (!outputs_.empty()) return outputs_;
    const ModelReply reply = ask({Action::fetch});
    outputs_ = arrays_for(manifest_.outputs);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      ensure(std::ssize(reply.data.at(i)) == outputs_[i].byte_count(), "the worker sent an output of another size");
      reply.data[i].copy(reinterpret_cast<char*>(outputs_[i].mutable_data()), reply.data[i].size());
    }
    return outputs_;
  }

 private:
  ModelReply ask(ModelRequest request) {
    request.model = loaded_.model;
    try {
      ModelReply reply = decode_model_reply(host_->call(encode(std::move(request)), model_timeout));
      if (reply.status != NETTUNE_OK) throw runtime::Error(reply.status, reply.error);
      return reply;
    } catch (const ChannelError& error) {
      throw Failure(worker_program + " " + error.what());
    }
  }

  Host host_;
  runtime::Manifest manifest_;
  ModelReply loaded_;
  std::vector<Array> outputs_;  ///< Empty until they are fetched.
};

}  // namespace

std::vector<std::string> Runner::set_inputs(const NamedArrays& arrays) {
  std::vector<std::string> notes;
  bind(fit_inputs(arrays, manifest().inputs, notes));
  return notes;
}

double Runner::generate_inputs() {
  for (const int64_t integer : {1, 0}) {
    set_inputs(generated_inputs(manifest().inputs, integer));
    try {
      return run({});
    } catch (const runtime::Error& error) {
      if (error.status() != NETTUNE_INDEX_OUT_OF_RANGE) throw;
    }
  }
  throw InputError("generated inputs make an index go out of range in this model\n  give real ones with --inputs");
}

Host start_host(const Command& command) {
  return command.is_installed_helper() ? nullptr : std::make_shared<Child>(worker_program, command);
}

std::unique_ptr<Runner> make_runner(const std::string& path, int threads, const Host& host) {
  if (host) return std::make_unique<RemoteRunner>(path, threads, host);
  return std::make_unique<LocalRunner>(path, threads);
}

}  // namespace nt
