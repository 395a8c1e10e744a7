#include "tests/fuzz/readers.hpp"

#include <leveldb/env.h>
#include <leveldb/table_builder.h>
#include <sys/mman.h>

#include "api/arrays/npz.hpp"
#include "frontend/onnx/import.hpp"
#include "frontend/tensorflow/bundle.hpp"
#include "frontend/tensorflow/import.hpp"
#include "graph/base/error.hpp"
#include "graph/passes/partition.hpp"
#include "opsched/codegen/protocol.hpp"
#include "opsched/log/ranking.hpp"
#include "opsched/measure/wire/model_protocol.hpp"
#include "opsched/measure/wire/protocol.hpp"
#include "runtime/error.hpp"
#include "runtime/format/container.hpp"
#include "taskscheduler/stopping.hpp"
#include "tests/support/files.hpp"

namespace nt::testing {
namespace {

template <typename Refusal = InputError, typename Read>
bool accepts(const Read& read) {
  try {
    read();
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

const Folder& scratch() {
  static const Folder folder;
  return folder;
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : file_(memfd_create("input", MFD_CLOEXEC)) {
    ensure(file_.write_all(bytes) && lseek(file_.number(), 0, SEEK_SET) == 0, "cannot hold the input");
  }
  int descriptor() const { return file_.number(); }
  std::string path() const { return "/proc/self/fd/" + std::to_string(file_.number()); }

 private:
  runtime::Descriptor file_;
};

bool read_onnx(std::string_view bytes) {
  return accepts([&] { partition(import_onnx_bytes(bytes)); });
}

bool read_tensorflow(std::string_view bytes) {
  return accepts([&] { partition(import_frozen_graph(bytes, "input", {})); }) ||
         accepts([&] { partition(import_saved_model(scratch().write("saved_model.pb", bytes), {})); });
}

/// Checksums would stop every mutation, so bytes that are no table are made into a sound one: lines of key=entry.
bool read_bundle(std::string_view bytes) {
  const std::string prefix = scratch() / "bundle", index = scratch().write("bundle.index", bytes);
  scratch().write("bundle.data-00000-of-00001", std::string(256, '\0'));
  if (accepts([&] { tensorflow::Bundle{prefix}; })) return true;
  std::map<std::string, std::string> entries{{"", "\x08\x01"}};
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const size_t sign = std::min(line.find('='), line.size());
    entries[std::string(line.substr(0, sign))] = line.substr(std::min(sign + 1, line.size()));
  }
  leveldb::WritableFile* opened = nullptr;
  ensure(leveldb::Env::Default()->NewWritableFile(index, &opened).ok(), "cannot write the table");
  const std::unique_ptr<leveldb::WritableFile> file(opened);
  leveldb::TableBuilder table({}, file.get());
  for (const auto& [key, entry] : entries) table.Add(key, entry);
  ensure(table.Finish().ok() && file->Close().ok(), "cannot write the table");
  return accepts([&] { tensorflow::Bundle(prefix).read("v").reals(); });
}

bool read_log(std::string_view bytes) {
  return accepts([&] {
    const Log log = read_logs({MemoryFile(bytes).path()});
    for (const auto& [key, logged] : log.tasks) {
      accepts([&definition = logged.task.definition] { task_key(deserialize_task(definition)); });
      for (const auto& [setting, history] : logged.histories) {
        rank_schedules(history.unpacked());
        logged_status(history);
      }
    }
  });
}

bool read_arrays(std::string_view bytes) {
  return accepts([&] { read_array_file(MemoryFile(bytes).path()); });
}

/// The checksum would stop every mutation, so the bytes are read as a manifest too.
bool read_model(std::string_view bytes) {
  const auto is_manifest = [&](uint64_t version) {
    return accepts<runtime::Error>([&] {
      const runtime::Manifest manifest = runtime::decode_manifest(bytes, 1 << 20, version);
      manifest.scratch_bytes();
      for (const runtime::PortInfo& port : manifest.outputs) manifest.largest_shape(port);
    });
  };
  return accepts<runtime::Error>([&] { runtime::open_model_file(MemoryFile(bytes).path()); }) ||
         is_manifest(runtime::model_format_version) || is_manifest(1);
}

bool read_frame(std::string_view bytes) {
  Message message{std::string(bytes), {""}};
  const bool framed =
      accepts<ChannelError>([&] { message = receive_message(MemoryFile(bytes).descriptor(), Deadline::max()); });
  accepts<ChannelError>([&] { decode_worker_device(message.json); });
  accepts<ChannelError>([&] { decode_worker_request(message); });
  accepts<ChannelError>([&] { decode_worker_reply(message); });
  accepts<ChannelError>([&] { decode_model_request(message); });
  accepts<ChannelError>([&] { decode_model_reply(message); });
  accepts<ChannelError>([&] { decode_builder_reply(message); });
  return framed;
}

}  // namespace

const std::map<std::string, Reader>& readers() {
  static const std::map<std::string, Reader> all{
      {"onnx", read_onnx},     {"tensorflow", read_tensorflow}, {"bundle", read_bundle}, {"log", read_log},
      {"arrays", read_arrays}, {"model", read_model},           {"frame", read_frame}};
  return all;
}

}  // namespace nt::testing
