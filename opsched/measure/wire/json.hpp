// JSON as the worker's messages carry it.
#pragma once

#include "opsched/process/channel.hpp"
#include "runtime/format/exact_json.hpp"

namespace nt::wire {

using runtime::text_of;

template <typename Value>
Value decode(const std::string& text) {
  try {
    return runtime::ExactJson::parse(text).get<Value>();
  } catch (const runtime::ExactJson::exception& error) {
    throw ChannelError(ChannelError::Kind::garbled, std::string("sent a malformed message: ") + error.what());
  }
}

}  // namespace nt::wire
