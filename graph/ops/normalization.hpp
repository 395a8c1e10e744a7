// Normalisations, the softmax family among them.
#pragma once

#include <optional>
#include <string_view>

#include "graph/ops/operands.hpp"

namespace nt::ops {

Tensor softmax(Graph& graph, const Tensor& x, const Axes& axes);
/// A softmax that gives zeros, and not NaN, where all of a row is -∞.
Tensor masked_softmax(Graph& graph, const Tensor& x, const Axes& axes);
Tensor log_softmax(Graph& graph, const Tensor& x, const Axes& axes);

/// Both keep the reduced axes, with extent 1.
struct Moments {
  Tensor mean;
  Tensor variance;
};

Moments moments(Graph& graph, const Tensor& x, const Axes& axes);
/// 1 / √(variance + epsilon).
Tensor inverse_deviation(Graph& graph, const Tensor& variance, double epsilon);

/// The parameters describe the axes from 1 on: the channel alone, or all of them.
Tensor batch_norm(Graph& graph, const Tensor& x, const Tensor& scale, const Tensor& bias, const Moments& statistics,
                  double epsilon);

/// Normalises each channel by the batch's own statistics, and gives those too, as vectors.
std::pair<Tensor, Moments> training_batch_norm(Graph& graph, const Tensor& x, const Tensor& scale, const Tensor& bias,
                                               double epsilon);

struct Normalized {
  Tensor result;
  Tensor mean;
  Tensor inverse_deviation;
};

/// Scale and bias broadcast to x.
Normalized layer_norm(Graph& graph, const Tensor& x, const Axes& axes, const Tensor& scale,
                      const std::optional<Tensor>& bias, double epsilon, std::string_view name = "layer_norm");
Tensor rms_norm(Graph& graph, const Tensor& x, const Axes& axes, const Tensor& scale, double epsilon);
/// Scale and bias have one value for each channel. With a group for each channel this is instance normalisation.
Tensor group_norm(Graph& graph, const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& bias,
                  double epsilon);
/// x / (bias + alpha × the mean of x² over `size` neighbouring channels)^beta.
Tensor local_response_norm(Graph& graph, const Tensor& x, int64_t size, double alpha, double beta, double bias);
/// Divides by the 1-norm or the 2-norm along an axis. Zeros stay zeros.
Tensor unit_norm(Graph& graph, const Tensor& x, int64_t axis, int64_t p);

}  // namespace nt::ops
