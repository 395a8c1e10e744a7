#include "api/text/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "graph/base/shape.hpp"
#include "runtime/element_type.hpp"
#include "runtime/sizes.hpp"

namespace nt {

std::string format_table(std::string_view alignment, const std::vector<Row>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += i == 0 ? " " : "  ";
      line += alignment[i] == 'r' ? fmt::format("{:>{}}", row[i], widths[i]) : fmt::format("{:<{}}", row[i], widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string grouped(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string counted(int64_t count, const std::string& noun) {
  return grouped(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string format_shape(const std::vector<int64_t>& shape) { return to_string(Shape(shape)); }

std::string format_sizes(const nettune::Sizes& sizes) {
  if (!sizes.formula.empty()) return sizes.formula;
  if (!sizes.listed.empty()) return fmt::format("{}", fmt::join(sizes.listed, ","));
  return sizes.least == sizes.most ? std::to_string(sizes.least) : fmt::format("{}..{}", sizes.least, sizes.most);
}

std::string format_port_shape(const nettune::Port& port) { return runtime::shape_text(port.shape, port.axes); }

std::string format_range(const nettune::Dimension& dimension) {
  return runtime::range_text(dimension.least, dimension.most, dimension.listed);
}

std::string format_sizes(const std::map<std::string, int64_t>& sizes) {
  std::string text;
  for (const auto& [name, size] : sizes) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, size);
  return text;
}

std::string type_name(nettune_type type) { return std::string(runtime::find_element_type(type)->name); }

std::optional<nettune_type> find_type(std::string_view name) {
  const runtime::ElementType* type = runtime::find_element_type(name);
  return type ? std::optional(type->code) : std::nullopt;
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1 << 10) return counted(bytes, "byte");
  if (bytes < 1 << 20) return fmt::format("{:.1f} KiB", static_cast<double>(bytes) / (1 << 10));
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string format_ms(double ms) { return ms >= 10 ? fmt::format("{:.1f} ms", ms) : fmt::format("{:#.3g} ms", ms); }

std::string fixed_ms(double ms) {
  const int decimals = ms > 0 && ms < 0.01 ? 1 - static_cast<int>(std::floor(std::log10(ms))) : 3;
  return fmt::format("{:.{}f}", ms, decimals);
}

std::string csv_text(const std::string& text) {
  const bool is_formula = text.find_first_of("=+-@ \t\r\n") == 0;
  const bool is_number = !text.empty() && text.find_first_not_of("0123456789eE.") == std::string::npos;
  std::string cell = is_formula || is_number ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

void tell(const char* label, const std::vector<std::string>& messages) {
  for (const std::string& message : messages) std::fprintf(stderr, "%s: %s\n", label, message.c_str());
}

}  // namespace nt
