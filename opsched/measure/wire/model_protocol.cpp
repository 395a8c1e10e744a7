#include "opsched/measure/wire/model_protocol.hpp"

#include "opsched/measure/wire/json.hpp"

namespace nt {

NT_JSON_FIELDS(ModelRequest, action, model, name, threads, shapes, sizes)
NT_JSON_FIELDS(ModelReply, status, error, model, threads, ms, step_ms, shapes)

namespace {

template <typename Value>
Value decode_with_data(Message message) {
  auto value = wire::decode<Value>(message.json);
  value.data = std::move(message.attachments);
  return value;
}

}  // namespace

Message encode(ModelRequest request) { return {wire::text_of(request), std::move(request.data)}; }

Message encode(ModelReply reply) { return {wire::text_of(reply), std::move(reply.data)}; }

// Keys are written in sorted order.
bool is_model_request(const Message& message) { return message.json.starts_with(R"({"action":)"); }

ModelRequest decode_model_request(Message message) { return decode_with_data<ModelRequest>(std::move(message)); }

ModelReply decode_model_reply(Message message) { return decode_with_data<ModelReply>(std::move(message)); }

}  // namespace nt
