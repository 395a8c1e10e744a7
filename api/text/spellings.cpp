#include "api/text/spellings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "opsched/codegen/builder.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace nt {
namespace {

/// The longest duration is about three years, which is far from overflowing a clock.
constexpr double most_seconds = 1e8;
/// No network has this many tasks, and a range of them still fits in memory.
constexpr int most_task_id = 9'999'999;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Takes a number that is not negative off the front of the text.
template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || text.starts_with('-')) return std::nullopt;
  text = trimmed(text.substr(end - text.data()));
  return value;
}

bool take_character(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text = trimmed(text.substr(1));
  return true;
}

/// Takes a word off the front of the text, and gives its seconds if it is a unit of time.
std::optional<double> take_unit(std::string_view& text) {
  constexpr std::pair<std::string_view, double> units[] = {{" ms msec millisecond milliseconds ", 1e-3},
                                                           {" s sec secs second seconds ", 1},
                                                           {" m min mins minute minutes ", 60},
                                                           {" h hr hrs hour hours ", 3600},
                                                           {" d day days ", 86400}};
  std::string word;
  for (; !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])); text.remove_prefix(1)) {
    word += static_cast<char>(std::tolower(text[0]));
  }
  text = trimmed(text);
  for (const auto& [names, seconds] : units) {
    if (names.find(" " + word + " ") != std::string_view::npos) return seconds;
  }
  return std::nullopt;
}

/// Numbers with ever smaller units, or one number alone. The 30 of "1h30" is not guessed at.
std::optional<double> seconds_in_units(std::string_view text) {
  double total = 0;
  std::optional<double> previous_unit;
  do {
    const std::optional<double> count = take_number<double>(text);
    if (count && text.empty() && !previous_unit) return count;
    const std::optional<double> unit = take_unit(text);
    if (!count || !unit || (previous_unit && *unit >= *previous_unit)) return std::nullopt;
    total += *count * *unit;
    previous_unit = unit;
  } while (!text.empty());
  return total;
}

/// Hours, minutes and seconds. With only two of them, as in "1:30", it is not clear which two.
std::optional<double> seconds_on_clock(std::string_view text) {
  const std::optional<int> hours = take_number<int>(text);
  const std::optional<int> minutes = take_character(text, ':') ? take_number<int>(text) : std::nullopt;
  const std::optional<double> seconds = take_character(text, ':') ? take_number<double>(text) : std::nullopt;
  if (!hours || !minutes || !seconds || !text.empty() || *minutes >= 60 || *seconds >= 60) return std::nullopt;
  return *hours * 3600.0 + *minutes * 60.0 + *seconds;
}

nettune::Sizes parse_numbers(const std::string& what, std::string_view text) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return nettune::Sizes::one_of(parse_extents(what, text));
  const int64_t least = parse_extent(what, text.substr(0, dots));
  return nettune::Sizes::range(least, parse_integer(what, text.substr(dots + 2), least, max_elements));
}

}  // namespace

int64_t parse_integer(const std::string& what, std::string_view text, int64_t least, int64_t most) {
  text = trimmed(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    throw nettune::InputError(fmt::format("{}: \"{}\" is not a whole number from {} to {}", what, text, least, most));
  }
  return value;
}

int64_t parse_extent(const std::string& what, std::string_view text) {
  return parse_integer(what, text, 0, max_elements);
}

int parse_threads(const std::string& what, std::string_view text) {
  return static_cast<int>(parse_integer(what, text, 1, runtime::max_threads));
}

std::string parse_target(const std::string& text) { return standard_target_name(text); }

std::vector<int64_t> parse_extents(const std::string& what, std::string_view text) {
  for (std::vector<int64_t> extents;;) {
    const size_t end = text.find(',');
    extents.push_back(parse_extent(what, text.substr(0, end)));
    if (end == std::string_view::npos) return extents;
    text.remove_prefix(end + 1);
  }
}

nettune::Sizes parse_sizes(const std::string& what, std::string_view text) {
  const bool has_name = std::ranges::any_of(text, [](unsigned char c) { return std::isalpha(c) != 0; });
  if (has_name && text.find_first_of(".,") == std::string_view::npos)
    return nettune::Sizes::following(std::string(trimmed(text)));
  return parse_numbers(what, text);
}

nettune::InputShape parse_shape(const std::string& what, std::string_view text) {
  text = trimmed(text);
  if ((text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'))) {
    text = trimmed(text.substr(1, text.size() - 2));
    if (text.ends_with(',')) text.remove_suffix(1);
    if (text.empty()) return {};
  }
  if (text == "scalar") return {};
  const char* separators = text.find_first_of("xX") == std::string_view::npos ? "," : "xX";
  for (nettune::InputShape shape;;) {
    const size_t end = text.find_first_of(separators);
    shape.push_back(parse_numbers(what, text.substr(0, end)));
    if (end == std::string_view::npos || text.substr(end) == "x") return shape;
    text.remove_prefix(end + 1);
  }
}

double parse_duration(const std::string& what, std::string_view text) {
  text = trimmed(text);
  const auto seconds = text.find(':') == std::string_view::npos ? seconds_in_units(text) : seconds_on_clock(text);
  if (seconds && *seconds <= most_seconds) return *seconds;
  throw nettune::InputError(
      fmt::format("{}: \"{}\" is not a duration\n  write it as 90s, 10m, 1h30m or 1:30:00", what, text));
}

std::vector<int> parse_tasks(const std::string& what, std::string_view text) {
  std::string_view rest = trimmed(text);
  if (rest.starts_with('[') && rest.ends_with(']')) rest = trimmed(rest.substr(1, rest.size() - 2));
  std::vector<int> ids;
  do {
    const std::optional<int> first = take_number<int>(rest);
    const std::optional<int> last = take_character(rest, '-') ? take_number<int>(rest) : first;
    if (!first || !last || *first > *last || *last > most_task_id || std::ssize(ids) > most_task_id) {
      throw nettune::InputError(fmt::format(
          "{}: \"{}\" is not a list of task ids\n  write it as 3,7 or, with a rising range, as 0-2,7", what, text));
    }
    for (int id = *first; id <= *last; ++id) ids.push_back(id);
    take_character(rest, ',');
  } while (!rest.empty());
  return ids;
}

}  // namespace nt
