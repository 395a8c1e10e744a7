// Exporters spell GELU in many orders, so it is recognised by its values. That is sound because only analytic
// operations are admitted: no other such small formula agrees with it at all the points tried.
#include <algorithm>
#include <array>
#include <cmath>

#include "graph/expr/rewrite.hpp"
#include "graph/ops/scalar.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// The longest usual spelling, the tanh form with its cube written out, takes nine stages.
constexpr int most_stages = 10;
/// Allows for constants rounded to float32. The two forms of GELU differ by far more.
constexpr double tolerance = 1e-6;
constexpr std::array sample_points{-1000.0, -5.0, -2.75, -1.5, -0.7, -0.1, 0.03, 0.4, 1.0, 1.9, 3.0, 7.0, 1000.0};

bool is_analytic(const Expr& expr) {
  bool analytic = expr.type() == DType::f32;
  visit(expr, [&](const Expr& node) {
    constexpr std::array admitted{Op::constant, Op::load, Op::neg, Op::add, Op::sub,
                                  Op::mul,      Op::div,  Op::erf, Op::tanh};
    analytic = analytic && std::ranges::count(admitted, node->op) > 0;
    return analytic;
  });
  return analytic;
}

bool same_function(const Expr& a, const Expr& b, const Expr& argument) {
  return std::ranges::all_of(sample_points, [&](double point) {
    const Expr x = constant_like(argument, point);
    return std::fabs(replace(a, argument, x)->real - replace(b, argument, x)->real) <= tolerance * std::fabs(point);
  });
}

/// Turns erfc, which has a special formula for large arguments, into plain 1 - erf. Anything else stays as it is.
Expr plain_form(const Expr& expr) {
  if (expr->op != Op::select || expr->args[0]->op != Op::lt || expr.type() != DType::f32) return expr;
  const Expr& x = expr->args[0]->args[1];
  return x.type() == DType::f32 && expr == ops::complementary_erf(x) ? expr->args[2] : expr;
}

/// The stage as GELU of one load, found by inlining its latest producer again and again; or nothing.
Expr as_gelu(const Dataflow& flow, Expr body) {
  for (int inlined = 0; inlined < most_stages && is_analytic(body); ++inlined) {
    const std::vector<Expr> loads = find_all(body, Op::load);
    if (loads.empty()) break;
    if (loads.size() == 1 && !(find_all(body, Op::erf).empty() && find_all(body, Op::tanh).empty())) {
      for (const Expr& gelu : {ops::gelu(loads[0]), ops::gelu_tanh(loads[0])}) {
        if (same_function(body, gelu, loads[0])) return gelu;
      }
    }
    const Expr latest = std::ranges::max(loads, {}, [&](const Expr& load) {
      return flow.stages.contains(load->tensor.id) ? flow.stages.at(load->tensor.id).position : -1;
    });
    const auto producer = flow.stages.find(latest->tensor.id);
    if (producer == flow.stages.end() || has_lookup(latest)) break;
    body = replace(body, latest, plain_form(inline_load(producer->second, latest)));
  }
  return {};
}

}  // namespace

void recognise_gelu(Dataflow& flow) {
  for (const int id : flow.order) {
    LiveStage& stage = flow.stages.at(id);
    if (stage.body->op != Op::mul && stage.body->op != Op::div) continue;
    if (const Expr gelu = as_gelu(flow, stage.body)) {
      stage.body = gelu;
      stage.labels = {{id, "gelu"}};
    }
  }
}

}  // namespace nt
