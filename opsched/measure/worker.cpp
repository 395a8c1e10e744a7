#include "opsched/measure/worker.hpp"

#include <algorithm>
#include <atomic>

#include "graph/base/error.hpp"

namespace nt {
namespace {

/// Each takes memory and several mappings in the worker.
constexpr size_t most_loaded_libraries = 64;
/// Filling the pool of weights takes a while on a small board.
constexpr Seconds set_up_timeout{120};
/// Each enlargement fills the pool anew, so small ones are put off.
constexpr double least_pool_growth = 1.1;

std::atomic<uint64_t> next_library_id = 1;

}  // namespace

CodeLibrary::CodeLibrary(std::string code) : id(next_library_id++), bytes(std::move(code)) {}

Worker::Worker(Command command, int threads, int64_t weight_bytes, GpuChoice gpu)
    : command_(std::move(command)), threads_(threads), weight_bytes_(weight_bytes), gpu_(std::move(gpu)) {
  start();
}

void Worker::start() {
  if (child_) return;
  loaded_.clear();
  child_ = std::make_unique<Child>(worker_program, command_);
  try {
    WorkerDevice device = decode_worker_device(child_->device());
    if (threads_ == 0 || !gpu_.target.empty()) threads_ = gpu_.target.empty() ? device.cores : 1;
    const WorkerRequest set_up{threads_, weight_bytes_, {}, {}, {}, {}, gpu_.target, gpu_.index};
    const WorkerReply reply = decode_worker_reply(child_->call(encode(set_up), set_up_timeout));
    if (reply.status != WorkerReply::Status::ok) {
      child_.reset();
      throw Failure(reply.error);
    }
    if (!gpu_.target.empty()) device = reply.device;
    if (!device_.model.empty() && device.model != device_.model) {
      child_.reset();
      throw Failure("the worker came back on another device: " + device.model + ", not " + device_.model);
    }
    device_ = device;
  } catch (const ChannelError& error) {
    child_.reset();
    throw Failure(worker_program + " could not be set up: it " + error.what());
  }
}

void Worker::enlarge_pool(int64_t weight_bytes) {
  if (static_cast<double>(weight_bytes) <= least_pool_growth * static_cast<double>(weight_bytes_)) return;
  weight_bytes_ = weight_bytes;
  if (!child_) return;
  try {
    const Message reply = child_->call(encode(WorkerRequest{.weight_bytes = weight_bytes}), set_up_timeout);
    // The next process is set up with this size, and its failure names the cause.
    if (decode_worker_reply(reply).status != WorkerReply::Status::ok) child_.reset();
  } catch (const ChannelError&) {
    child_.reset();
    throw;
  }
}

void Worker::plan_loading(const Libraries& libraries, WorkerRequest& request) {
  for (const std::shared_ptr<const CodeLibrary>& library : libraries) {
    if (std::erase(loaded_, library->id) == 0) {
      request.load.push_back(library->id);
      request.libraries.push_back(library->bytes);
    }
    loaded_.push_front(library->id);
  }
  for (; loaded_.size() > std::max(most_loaded_libraries, libraries.size()); loaded_.pop_back()) {
    request.unload.push_back(loaded_.back());
  }
}

TrialResult Worker::run(const TrialSpec& trial, const Libraries& libraries, Seconds timeout) {
  start();
  WorkerRequest request{.trial = trial};
  plan_loading(libraries, request);
  WorkerReply reply;
  try {
    reply = decode_worker_reply(child_->call(encode(request), timeout));
  } catch (const ChannelError& error) {
    child_.reset();
    if (error.is_loss()) throw;
    return {error.kind() == ChannelError::Kind::overran ? Outcome::run_timeout : Outcome::crash,
            worker_program + " " + error.what()};
  }
  if (!reply.mismatch.description.empty() && !(trial.excuse && trial.excuse(reply.mismatch))) {
    reply = {WorkerReply::Status::wrong_result, reply.mismatch.description};
  }
  if (reply.status == WorkerReply::Status::ok) {
    return {.timing = {reply.ms, reply.incumbent_ms, reply.ratio, reply.pairs}};
  }
  child_.reset();  // Faulty code may have written anywhere, the cached inputs included.
  return {reply.status == WorkerReply::Status::wrong_result   ? Outcome::wrong_result
          : reply.status == WorkerReply::Status::device_fault ? Outcome::crash
                                                              : Outcome::run_error,
          reply.error,
          {},
          reply.status == WorkerReply::Status::index_out_of_range};
}

}  // namespace nt
