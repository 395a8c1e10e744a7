#include "opsched/log/record.hpp"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>

#include "graph/base/enum_table.hpp"
#include "opsched/log/plain_json.hpp"
#include "runtime/format/exact_json.hpp"

namespace nt {
namespace {

using nlohmann::json;

constexpr EnumTable outcome_names{std::to_array<Named<Outcome>>({{Outcome::ok, "ok"},
                                                                 {Outcome::build_error, "build-error"},
                                                                 {Outcome::build_timeout, "build-timeout"},
                                                                 {Outcome::run_error, "run-error"},
                                                                 {Outcome::crash, "crash"},
                                                                 {Outcome::run_timeout, "run-timeout"},
                                                                 {Outcome::wrong_result, "wrong-result"}})};
/// A compiler's complaint can run to megabytes; its start says enough.
constexpr size_t max_error_bytes = 2000;
/// No record nests deeper than a task's definition, and printing one recurses.
constexpr int max_depth = 2000;
/// Far above any sketch's. Adding a knob out of order takes time in proportion to the others.
constexpr int most_knobs = 4096, usual_knobs = 14;

std::string quote(const std::string& text) { return runtime::text_of(text); }

std::string line_start(std::string_view kind, const std::string& key) {
  return fmt::format(R"({}{},"kind":"{}","key":{})", record_start, log_format_version, kind, quote(key));
}

std::string shared_fields(const std::string& id, double at, const Setting& setting, const std::string& incumbent) {
  return fmt::format(R"(,"id":{},"at":{:.3f},"target":{},"device":{},"threads":{},"precision":{},"incumbent":{})",
                     quote(id), at, quote(setting.target), quote(setting.device), setting.threads,
                     quote(setting.precision), incumbent.empty() ? "null" : quote(incumbent));
}

std::string timing_fields(const Timing& timing) {
  return fmt::format(R"(,"ms":{:.6g},"incumbent_ms":{:.6g},"ratio":{:.6g},"pairs":{})", timing.ms, timing.incumbent_ms,
                     timing.ratio, timing.pairs);
}

/// Fills in a record from the parser's events. Building a JSON tree for each line would be several times slower.
class RecordReader {
 public:
  RecordReader() {
    // Invalid values, so that a missing key shows.
    trial_.setting.threads = 0;
    trial_.timing.ratio = 0;
  }

  /// Once the whole line has been parsed.
  ParsedLine finish(std::string_view line) {
    if (version_ < 1) return Unreadable{};
    if (version_ > log_format_version) return Unreadable{true};
    if (mistyped_ || trial_.key.empty()) return Unreadable{};
    if (kind_ == "task") return task(line);
    const Setting& setting = trial_.setting;
    if (trial_.id.empty() || setting.target.empty() || setting.threads < 1 || !has_incumbent_) return Unreadable{};
    const bool timed = trial_.timing.ms > 0 && trial_.timing.ratio > 0 && trial_.timing.pairs > 0;
    if (kind_ == "trial") {
      const std::optional<Outcome> outcome = outcome_names.find(outcome_);
      if (!outcome || trial_.schedule.sketch.empty()) return Unreadable{};
      trial_.outcome = *outcome;
      if (trial_.outcome != Outcome::ok) trial_.timing = {};
      if (trial_.outcome == Outcome::ok && !timed) return Unreadable{};
      return std::move(trial_);
    }
    if ((kind_ != "confirmation" && kind_ != "retiming") || !timed || subject_.empty()) return Unreadable{};
    const auto kind = kind_ == "retiming" ? Comparison::Kind::retiming : Comparison::Kind::confirmation;
    return Comparison{trial_.id, kind, trial_.key, setting, subject_, trial_.incumbent, trial_.timing, trial_.at};
  }

  bool key(std::string_view name) {
    if (depth_ == 1) {
      field_ = field_named(name);
      in_knobs_ = name == "knobs";
      has_incumbent_ |= name == "incumbent";
    } else if (depth_ == 2 && in_knobs_) {
      if (knob_count_++ == 0) trial_.schedule.knobs.reserve(usual_knobs);
      if (knob_count_ > most_knobs) return false;
      field_ = &trial_.schedule.knobs[name];
    }
    return true;
  }
  bool string(std::string_view value) {
    if (auto* text = std::get_if<std::string*>(&field_)) return **text = value, done();
    return other();
  }
  bool number_integer(int64_t value) {
    if (auto* wide = std::get_if<int64_t*>(&field_)) return **wide = value, done();
    if (auto* narrow = std::get_if<int*>(&field_); narrow && std::in_range<int>(value)) {
      return **narrow = static_cast<int>(value), done();
    }
    if (auto* real = std::get_if<double*>(&field_)) return **real = static_cast<double>(value), done();
    return other();
  }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? number_integer(static_cast<int64_t>(value)) : other();
  }
  bool number_float(double value, const std::string&) {
    if (auto* real = std::get_if<double*>(&field_)) return **real = value, done();
    return value == std::trunc(value) && std::abs(value) < 0x1p53 ? number_integer(static_cast<int64_t>(value))
                                                                  : other();
  }
  bool null() { return in_knobs_ ? other() : done(); }
  bool boolean(bool) { return other(); }
  bool binary(json::binary_t&) { return other(); }
  bool start_object(size_t) { return other() && ++depth_ < max_depth; }
  bool start_array(size_t) { return depth_ > 0 && start_object(0); }
  bool end_object() { return --depth_ >= 0; }
  bool end_array() { return end_object(); }
  bool parse_error(size_t, const std::string&, const json::exception&) { return false; }

 private:
  using Field = std::variant<std::monostate, std::string*, double*, int*, int64_t*>;

  Field field_named(std::string_view name) {
    if (name == "nettune") return &version_;
    if (name == "kind") return &kind_;
    if (name == "key") return &trial_.key;
    if (name == "id") return &trial_.id;
    if (name == "at") return &trial_.at;
    if (name == "target") return &trial_.setting.target;
    if (name == "device") return &trial_.setting.device;
    if (name == "threads") return &trial_.setting.threads;
    if (name == "precision") return &trial_.setting.precision;
    if (name == "incumbent") return &trial_.incumbent;
    if (name == "sketch") return &trial_.schedule.sketch;
    if (name == "sketch_version") return &trial_.schedule.version;
    if (name == "fingerprint") return &trial_.fingerprint;
    if (name == "outcome") return &outcome_;
    if (name == "error") return &trial_.error;
    if (name == "ms") return &trial_.timing.ms;
    if (name == "incumbent_ms") return &trial_.timing.incumbent_ms;
    if (name == "ratio") return &trial_.timing.ratio;
    if (name == "pairs") return &trial_.timing.pairs;
    if (name == "trial") return &subject_;
    if (name == "name") return &name_;
    return {};
  }

  ParsedLine task(std::string_view line) const {
    const json record = json::parse(line);
    if (!record.contains("definition")) return Unreadable{};
    return TaskRecord{trial_.key, name_, record["definition"].dump()};
  }

  bool done() {
    field_ = {};
    return true;
  }
  /// A value of a type that the field, if there is one, does not take.
  bool other() {
    mistyped_ |= field_.index() != 0;
    return done();
  }

  Trial trial_;
  int64_t version_ = 0;
  std::string kind_, outcome_, subject_, name_;
  Field field_;
  int depth_ = 0, knob_count_ = 0;
  bool in_knobs_ = false, has_incumbent_ = false, mistyped_ = false;
};

}  // namespace

std::string_view to_string(Outcome outcome) { return outcome_names[outcome].name; }

std::string new_record_id() {
  thread_local std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

double seconds_since_epoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string to_line(const TaskRecord& task) {
  return line_start("task", task.key) + R"(,"name":)" + quote(task.name) + R"(,"definition":)" + task.definition +
         "}\n";
}

std::string to_line(const Trial& trial) {
  std::string knobs;
  for (const auto& [name, value] : trial.schedule.knobs) {
    knobs += (knobs.empty() ? "" : ",") + quote(name) + ":" + std::to_string(value);
  }
  return line_start("trial", trial.key) + shared_fields(trial.id, trial.at, trial.setting, trial.incumbent) +
         fmt::format(R"(,"sketch":{},"sketch_version":{},"knobs":{{{}}},"fingerprint":{},"outcome":"{}")",
                     quote(trial.schedule.sketch), trial.schedule.version, knobs, quote(trial.fingerprint),
                     to_string(trial.outcome)) +
         (trial.outcome == Outcome::ok ? timing_fields(trial.timing)
                                       : R"(,"error":)" + quote(trial.error.substr(0, max_error_bytes))) +
         "}\n";
}

std::string to_line(const Comparison& comparison) {
  return line_start(comparison.kind == Comparison::Kind::retiming ? "retiming" : "confirmation", comparison.key) +
         shared_fields(comparison.id, comparison.at, comparison.setting, comparison.incumbent) + R"(,"trial":)" +
         quote(comparison.trial) + timing_fields(comparison.timing) + "}\n";
}

ParsedLine parse_line(std::string_view line) {
  if (RecordReader reader; PlainJsonScanner(line, reader).scan()) return reader.finish(line);
  // The parser takes a zero byte for the end, and would overlook whatever follows it.
  if (line.find('\0') != std::string_view::npos) return Unreadable{};
  RecordReader reader;
  return json::sax_parse(line, &reader) ? reader.finish(line) : Unreadable{};
}

}  // namespace nt
