// Takes the cause out of an error's message, to quote it inside another message.
#pragma once

#include <string>

namespace nt {

/// A message's first line says what went wrong. Its further lines give a way out, which may not suit the new reader.
inline std::string cause_of(const std::string& message) { return message.substr(0, message.find('\n')); }

}  // namespace nt
