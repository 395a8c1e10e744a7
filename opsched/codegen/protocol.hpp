// What nettune and nettune-builder say to each other.
#pragma once

#include "opsched/plan/schedule.hpp"
#include "opsched/process/channel.hpp"
#include "opsched/space/target.hpp"
#include "runtime/cpu/kernel.hpp"

namespace nt {

inline const std::string builder_program = "nettune-builder";

struct BuilderRequest {
  enum class Action : uint8_t { describe_target, object, source, assembly, link };
  Action action = Action::describe_target;
  Target target;     ///< To describe one, just its name, its family and its precision.
  std::string task;  ///< Serialised.
  Schedule schedule;
  std::string symbol;
  std::vector<std::string> objects;  ///< To link.
};

struct BuilderReply {
  std::string error;  ///< Empty on success.
  bool bad_input = false;
  bool must_restart = false;
  Target target;
  runtime::KernelInfo kernel;
  std::string fingerprint;
  std::string code;
  int spilled_bytes = 0;
};

Message encode(const BuilderRequest& request);
Message encode(const BuilderReply& reply);
BuilderRequest decode_builder_request(const Message& message);
/// Throws ChannelError.
BuilderReply decode_builder_reply(const Message& message);

}  // namespace nt
