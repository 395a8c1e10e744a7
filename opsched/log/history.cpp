#include "opsched/log/history.hpp"

#include <fmt/format.h>

#include <charconv>
#include <set>

namespace nt {
namespace {

Trial unpack(const PackedTrial& trial, const LoggedHistory& history) {
  return {std::string(trial.id),
          history.key,
          history.setting,
          trial.schedule(),
          *trial.incumbent,
          trial.outcome,
          *trial.error,
          trial.timing,
          std::string(trial.fingerprint),
          trial.at};
}

}  // namespace

Schedule PackedTrial::schedule() const {
  Schedule schedule = *form;
  const char* next = values.data();
  for (const auto& [name, other_value] : form->knobs) {
    next = std::from_chars(next, values.data() + values.size(), schedule.knobs[name]).ptr + 1;
  }
  return schedule;
}

std::string_view TrialPacker::store(std::string_view text) {
  auto* copy = static_cast<char*>(memory_.allocate(text.size(), 1));
  return {copy, text.copy(copy, text.size())};
}

PackedTrial TrialPacker::pack(const Trial& trial, std::string_view id) {
  // The parts of the form's name are separated by a byte that UTF-8 text cannot hold.
  std::string form = std::to_string(trial.schedule.version) + '\xFF' + trial.schedule.sketch, values;
  for (const auto& [name, value] : trial.schedule.knobs) {
    (form += '\xFF') += name;
    (values += fmt::format_int(value).c_str()) += ' ';
  }
  return {.id = id,
          .fingerprint = store(trial.fingerprint),
          .incumbent = &*shared_.insert(trial.incumbent).first,
          .error = &*shared_.insert(trial.error).first,
          .form = &forms_.try_emplace(form, trial.schedule).first->second,
          .values = store(values),
          .timing = trial.timing,
          .at = trial.at,
          .outcome = trial.outcome};
}

void LoggedHistory::find_decisive_trials() {
  std::unordered_set<std::string_view> compared;
  for (const Comparison& comparison : decisive.comparisons) compared.insert({comparison.trial, comparison.incumbent});
  std::set<std::pair<std::string_view, const Schedule*>> schedules;
  for (const PackedTrial& trial : trials) {
    if (trial.incumbent->empty() || compared.contains(trial.id)) schedules.emplace(trial.values, trial.form);
  }
  for (const PackedTrial& trial : trials) {
    if (schedules.contains({trial.values, trial.form})) decisive.trials.push_back(unpack(trial, *this));
  }
}

History LoggedHistory::unpacked() const {
  History history{{}, decisive.comparisons};
  for (const PackedTrial& trial : trials) history.trials.push_back(unpack(trial, *this));
  return history;
}

}  // namespace nt
