// Loads and runs whole models, in the worker.
#pragma once

#include <deque>

#include "opsched/measure/wire/model_protocol.hpp"
#include "runtime/context.hpp"

namespace nt {

class ModelRunner {
 public:
  ModelReply answer(const ModelRequest& request);

 private:
  /// One side's tensors, in memory of their own.
  struct Tensors {
    /// Its elements are zero.
    void add(const runtime::PortInfo& port, std::vector<int64_t> shape);

    std::deque<std::vector<int64_t>> shapes;
    std::vector<runtime::Pages> memory;
    std::vector<nettune_tensor> views;
  };
  struct Loaded {
    Loaded(std::shared_ptr<const runtime::Model> model, int threads) : context(std::move(model), threads) {}
    void bind(const ModelRequest& request);

    runtime::Context context;
    Tensors inputs, outputs;
  };

  ModelReply load(const ModelRequest& request);

  std::deque<Loaded> models_;
};

}  // namespace nt
