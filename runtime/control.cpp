#include "runtime/control.hpp"

#include <random>

#include "runtime/error.hpp"

namespace nt::runtime {

Controller::Controller() {
  std::random_device device;
  draws_.entropy = std::uniform_int_distribution<uint64_t>()(device);
}

size_t Controller::run(const ControlInfo& control, size_t place, void* const* operands, Sizes& sizes) {
  const auto value = [&](size_t number) { return control.values[number].evaluate(sizes.all()); };
  switch (control.kind) {
    case ControlInfo::Kind::count: sizes.set_count(control.slots[0], *static_cast<const int64_t*>(operands[0])); break;
    case ControlInfo::Kind::assign: sizes.set_counts(control.slots, control.values); break;
    case ControlInfo::Kind::require:
      if (value(0) == value(1)) break;
      throw Error(NETTUNE_INVALID_ARGUMENT, control.text + " must be equal, and they are " + std::to_string(value(0)) +
                                                " and " + std::to_string(value(1)) +
                                                sizes.explain({&control.values[0], &control.values[1]}));
    case ControlInfo::Kind::jump_unless: return value(0) > 0 ? place + 1 : control.target;
    case ControlInfo::Kind::routine: {
      std::array<int64_t, most_routine_arguments> arguments{};
      for (size_t i = 0; i < control.values.size(); ++i) arguments[i] = value(i);
      run_routine(control.routine, arguments, operands, draws_);
    }
  }
  return place + 1;
}

}  // namespace nt::runtime
