#include "graph/ops/matmul.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// An axis's letter; the axes under an ellipsis are -1, -2, ... from its right.
using Subscripts = std::vector<int>;

struct Factor {
  Tensor tensor;
  Subscripts subscripts;
};

int letter_count(std::string_view term) {
  return static_cast<int>(std::ranges::count_if(term, [](unsigned char c) { return std::isalpha(c) != 0; }));
}

Subscripts parse_term(std::string_view term, int ellipsis_rank) {
  Subscripts subscripts;
  const size_t ellipsis = term.find("...");
  for (size_t at = 0; at < term.size(); ++at) {
    if (at == ellipsis) {
      for (int axis = -ellipsis_rank; axis < 0; ++axis) subscripts.push_back(axis);
      at += 2;
      continue;
    }
    require(std::isalpha(static_cast<unsigned char>(term[at])) != 0, "the equation's term \"{}\" is malformed", term);
    subscripts.push_back(term[at]);
  }
  return subscripts;
}

/// Multiplies the factors, and sums over every subscript that is not kept.
Factor contract(Graph& graph, const std::vector<Factor>& factors, const Subscripts& kept) {
  std::map<int, Extent> extents;
  std::string label = "einsum";
  for (const auto& [tensor, subscripts] : factors) {
    label += (label == "einsum" ? " " : " x ") + to_string(tensor.shape);
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      Extent& extent = extents.try_emplace(subscripts[axis], 1).first->second;
      extent = broadcast_shapes(graph, {extent}, {tensor.shape[axis]})[0];
    }
  }
  Shape shape;
  for (const int subscript : kept) {
    require(extents.contains(subscript) && std::ranges::count(kept, subscript) == 1,
            "each letter of the equation's output must appear there once, and in an input");
    shape.push_back(extents[subscript]);
  }
  const bool is_view = factors.size() == 1 && extents.size() == kept.size();
  const Tensor result = graph.compute(is_view ? "" : label, shape, [&](const Indices& i) {
    std::map<int, Index> indices;
    for (size_t axis = 0; axis < kept.size(); ++axis) indices[kept[axis]] = i[axis];
    std::vector<Var> summed;
    for (const auto& [subscript, extent] : extents) {
      if (!indices.contains(subscript)) indices[subscript] = summed.emplace_back(fresh_var(extent));
    }
    Expr product;
    for (const auto& [tensor, subscripts] : factors) {
      Indices source;
      for (const int subscript : subscripts) source.push_back(indices[subscript]);
      const Expr element = load(tensor, broadcast_indices(tensor.shape, source));
      product = product ? product * element : element;
    }
    return summed.empty() ? product : reduce(Reducer::sum, summed, product);
  });
  return {result, kept};
}

}  // namespace

Tensor matmul(Graph& graph, const Tensor& a, const Tensor& b) {
  require(a.rank() > 0 && b.rank() > 0 && graph.require_equal(a.shape.back(), b.shape[std::max(0, b.rank() - 2)]),
          "cannot multiply matrices of the shapes {} and {}", to_string(a.shape), to_string(b.shape));
  const Shape batch_a = part(a.shape, 0, std::max(0, a.rank() - 2));
  const Shape batch_b = part(b.shape, 0, std::max(0, b.rank() - 2));
  Shape shape = broadcast_shapes(graph, batch_a, batch_b);
  const int64_t batch_rank = std::ssize(shape);
  if (a.rank() > 1) shape.push_back(a.shape[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape.back());
  const std::string label = fmt::format("matmul {} x {}", to_string(a.shape), to_string(b.shape));
  return graph.compute(label, shape, [&](const Indices& i) {
    const Var k = fresh_var(a.shape.back());
    Indices in_a = broadcast_indices(batch_a, part(i, 0, batch_rank));
    Indices in_b = broadcast_indices(batch_b, part(i, 0, batch_rank));
    if (a.rank() > 1) in_a.push_back(i[batch_rank]);
    in_a.emplace_back(k);
    in_b.emplace_back(k);
    if (b.rank() > 1) in_b.push_back(i.back());
    return reduce(Reducer::sum, {k}, load(a, in_a) * load(b, in_b));
  });
}

Tensor linear(Graph& graph, const Tensor& x, const Tensor& weights) {
  return matmul(graph, x, transpose(graph, weights, {1, 0}));
}

Tensor einsum(Graph& graph, std::string_view equation, const std::vector<Tensor>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == operands.size(), "the equation \"{}\" is not for {} operand(s)",
          equation, operands.size());

  std::vector<Factor> factors;
  std::map<int, int> uses;
  int ellipsis_rank = 0;
  size_t start = 0;
  for (const Tensor& operand : operands) {
    const std::string term = inputs.substr(start, inputs.find(',', start) - start);
    start += term.size() + 1;
    const int unnamed = operand.rank() - letter_count(term);
    factors.push_back({operand, parse_term(term, unnamed)});
    require(factors.back().subscripts.size() == operand.rank(), "the term \"{}\" does not fit the shape {}", term,
            to_string(operand.shape));
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    for (const int subscript : factors.back().subscripts) ++uses[subscript];
  }

  Subscripts output;
  if (arrow != std::string::npos) {
    output = parse_term(text.substr(arrow + 2), ellipsis_rank);
  } else {
    for (const auto& [subscript, count] : uses) {
      if (subscript < 0 || count == 1) output.push_back(subscript);
    }
  }
  for (; factors.size() > 2; factors.erase(factors.begin())) {
    Subscripts later = output;
    for (size_t k = 2; k < factors.size(); ++k) later = joined(later, factors[k].subscripts);
    Subscripts kept;
    for (const int subscript : joined(factors[0].subscripts, factors[1].subscripts)) {
      if (std::ranges::count(later, subscript) > 0 && std::ranges::count(kept, subscript) == 0)
        kept.push_back(subscript);
    }
    factors[1] = contract(graph, part(factors, 0, 2), kept);
  }
  return contract(graph, factors, output).tensor;
}

Tensor grouped_matmul(Graph& graph, const Tensor& x, const Tensor& weights, const Tensor& groups,
                      const std::optional<Tensor>& bias) {
  require(x.rank() == 2 && weights.rank() == 3 && groups.rank() == 2 && x.shape[1] == weights.shape[1] &&
              graph.require_equal(x.shape[0], groups.shape[0]),
          "an input of shape {}, weights of shape {} and group indices of shape {} do not fit each other",
          to_string(x.shape), to_string(weights.shape), to_string(groups.shape));
  if (bias) require_shape(*bias, {weights.shape[0], weights.shape[2]}, "the bias");
  const std::string label = fmt::format("grouped_matmul {} x {}", to_string(x.shape), to_string(weights.shape));
  return graph.compute(label, joined(groups.shape, {weights.shape[2]}), [&](const Indices& i) {
    const Index group = lookup(load(groups, {i[0], i[1]}), weights.shape[0]);
    const Var k = fresh_var(x.shape[1]);
    const Expr sum = reduce(Reducer::sum, {k}, load(x, {i[0], k}) * load(weights, {group, k, i[2]}));
    return bias ? sum + load(*bias, {group, i[2]}) : sum;
  });
}

}  // namespace nt::ops
