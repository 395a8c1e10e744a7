// Carries out the steps that are no kernels, for every kind of device.
#pragma once

#include "runtime/sizes.hpp"

namespace nt::runtime {

class Controller {
 public:
  Controller();

  /// The operands are in host memory. Gives the place of the next step in the variant's list, where this one has the
  /// place `place`. A size past its limit, or a requirement that is not met, is an Error.
  size_t run(const ControlInfo& control, size_t place, void* const* operands, Sizes& sizes);

 private:
  Draws draws_;
};

}  // namespace nt::runtime
