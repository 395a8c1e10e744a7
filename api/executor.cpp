#include "api/executor.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "opsched/measure/wire/model_protocol.hpp"
#include "opsched/measure/wire/protocol.hpp"
#include "runtime/context.hpp"
#include "runtime/error.hpp"

namespace nt {
namespace {

using runtime::PortInfo;
using Action = ModelRequest::Action;

/// A whole network has no deadline that the user sets, and may run under an emulator.
constexpr Seconds model_timeout = std::chrono::hours(1);

std::vector<Array> arrays_for(const std::vector<PortInfo>& ports) {
  std::vector<Array> arrays;
  for (const PortInfo& port : ports) arrays.emplace_back(dtype_of(port.type), port.shape);
  return arrays;
}

std::vector<nettune_tensor> views_of(const std::vector<Array>& arrays, const std::vector<PortInfo>& ports) {
  std::vector<nettune_tensor> views;
  for (size_t i = 0; i < ports.size(); ++i) {
    views.push_back({const_cast<std::byte*>(arrays[i].data()), ports[i].shape.data(),
                     static_cast<int32_t>(ports[i].shape.size()), ports[i].type.code, NETTUNE_HOST});
  }
  return views;
}

class LocalExecutor final : public Executor {
 public:
  LocalExecutor(const std::string& path, int threads)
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

class RemoteExecutor final : public Executor {
 public:
  RemoteExecutor(const std::string& path, int threads, Host host) : host_(std::move(host)) {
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

Host start_host(const Command& command) {
  return command.is_installed_helper() ? nullptr : std::make_shared<Child>(worker_program, command);
}

Host start_host(const std::string& command_line) {
  return command_line.empty() ? nullptr : start_host(Command::in_shell(command_line));
}

std::unique_ptr<Executor> make_executor(const std::string& path, int threads, const Host& host) {
  if (host) return std::make_unique<RemoteExecutor>(path, threads, host);
  return std::make_unique<LocalExecutor>(path, threads);
}

DType dtype_of(const runtime::ElementType& type) { return parse_dtype(type.name).value(); }

}  // namespace nt
