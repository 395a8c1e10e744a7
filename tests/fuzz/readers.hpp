// Everything that parses bytes from outside, behind one signature.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace nt::testing {

/// Gives whether the bytes were accepted. Any error but a refusal is let through.
using Reader = bool (*)(std::string_view bytes);

const std::map<std::string, Reader>& readers();

}  // namespace nt::testing
