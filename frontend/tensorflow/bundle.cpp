#include "frontend/tensorflow/bundle.hpp"

#include <isa-l/crc.h>
#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/table.h>

#include <bit>

#include "frontend/stored_array.hpp"
#include "frontend/tensorflow/messages.pb.h"
#include "frontend/tensorflow/model.hpp"

namespace nt::tensorflow {
namespace {

namespace proto = ::nettune_tensorflow;
using ops::require;

/// CRC-32C, masked as LevelDB stores it.
uint32_t checksum(std::string_view bytes) {
  constexpr size_t largest_piece = 1 << 30;
  constexpr uint32_t mask = 0xa282ead8;
  uint32_t state = ~0U;
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), largest_piece);
    state =
        crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())), static_cast<int>(size), state);
    bytes.remove_prefix(size);
  }
  return std::rotr(~state, 15) + mask;
}

/// LevelDB allocates a block by its stated size before it reads it, so a damaged size must not reach it.
bool footer_is_sane(std::string_view file) {
  constexpr size_t footer_bytes = 48, handle_numbers = 4;
  if (file.size() < footer_bytes) return false;
  google::protobuf::io::CodedInputStream footer(reinterpret_cast<const uint8_t*>(file.end() - footer_bytes),
                                                footer_bytes);
  for (size_t i = 0; i < handle_numbers; ++i) {
    if (uint64_t number = 0; !footer.ReadVarint64(&number) || number > file.size()) return false;
  }
  return true;
}

std::map<std::string, std::string> read_table(const std::string& path) {
  const MappedFile mapped(path);
  require_real_content(mapped.bytes(), path);
  const auto check = [&](const leveldb::Status& status) {
    require(status.ok(), "{} is truncated or damaged ({})\n  copy or export the model again", path, status.ToString());
  };
  if (!footer_is_sane(mapped.bytes())) check(leveldb::Status::Corruption("no valid footer"));
  leveldb::RandomAccessFile* opened_file = nullptr;
  check(leveldb::Env::Default()->NewRandomAccessFile(path, &opened_file));
  const std::unique_ptr<leveldb::RandomAccessFile> file(opened_file);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened_table = nullptr;
  check(leveldb::Table::Open(options, file.get(), mapped.bytes().size(), &opened_table));
  const std::unique_ptr<leveldb::Table> table(opened_table);

  leveldb::ReadOptions reading;
  reading.verify_checksums = true;
  std::map<std::string, std::string> entries;
  const std::unique_ptr<leveldb::Iterator> entry(table->NewIterator(reading));
  for (entry->SeekToFirst(); entry->Valid(); entry->Next())
    entries[entry->key().ToString()] = entry->value().ToString();
  check(entry->status());
  return entries;
}

/// A number in TensorFlow's order-preserving code: as many leading ones as bytes, then the value, big-endian.
std::string ordered_number(int64_t value) {
  ops::require_bounded(value, "a slice's extent");
  const int length = static_cast<int>(std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value))) / 7 + 1;
  const int64_t code = value ^ (((int64_t{1} << length) - 1) << 7 * length);
  std::string bytes;
  for (int i = length - 1; i >= 0; --i) bytes += static_cast<char>(code >> 8 * i);
  return bytes;
}

/// A limit on the size of shards cuts a tensor into slices, each with an entry under a key of this form.
std::string slice_key(const std::string& key, const proto::BundleEntry::Slice& slice) {
  const auto rank = static_cast<char>(slice.extent_size());
  std::string encoded =
      '\0' + key + std::string{'\0', '\1'} + (rank == 0 ? std::string{'\0'} : std::string{'\1', rank});
  for (const auto& extent : slice.extent()) encoded += ordered_number(extent.start()) + ordered_number(extent.length());
  return encoded;
}

struct Slice {
  Shape starts;
  Array values;
};

Array assemble(DType type, const Shape& shape, const std::vector<Slice>& slices, const std::string& fault) {
  int64_t total = 0;
  for (const auto& [starts, values] : slices) {
    bool fits = values.type() == type && starts.size() == shape.size() && values.shape().size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      fits = starts[axis] >= 0 && starts[axis] + values.shape()[axis] <= shape[axis];
    }
    require(fits, "{}", fault);
    total += values.size();
  }
  require(total == element_count(shape), "{}", fault);
  Array whole(type, shape);
  const int64_t width = byte_size(type);
  for (const auto& [starts, values] : slices) {
    const int64_t row = shape.empty() ? Extent(1) : values.shape().back();
    for (int64_t first = 0; first < values.size(); first += row) {
      int64_t position = 0, stride = 1, rest = first;
      for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis], rest /= values.shape()[axis]) {
        position += (starts[axis] + rest % values.shape()[axis]) * stride;
      }
      std::memcpy(whole.mutable_data() + position * width, values.data() + first * width, row * width);
    }
  }
  return whole;
}

}  // namespace

Bundle::Bundle(std::string prefix) : prefix_(std::move(prefix)), entries_(read_table(prefix_ + ".index")) {
  proto::BundleHeader header;
  require(header.ParseFromString(entries_[""]) && header.num_shards() > 0, "{}.index is not the index of a checkpoint",
          prefix_);
  require(header.endianness() == 0, "{}.index was written on a big-endian machine, which is not supported", prefix_);
  shard_count_ = header.num_shards();
}

Array Bundle::read(const std::string& key, const std::string& stored_key) {
  const auto found = entries_.find(stored_key);
  require(found != entries_.end(), "{}.index has no \"{}\"\n  is the variables folder from another export?", prefix_,
          key);
  proto::BundleEntry entry;
  require(entry.ParseFromString(found->second) && entry.shard_id() >= 0 && entry.shard_id() < shard_count_ &&
              entry.offset() >= 0 && entry.size() >= 0,
          "{}.index has a damaged entry for \"{}\"", prefix_, key);
  const DType type = element_type(entry.dtype());
  Shape shape;
  for (const auto& dimension : entry.shape().dim()) shape.push_back(dimension.size());
  if (entry.slices_size() > 0) {
    require(key == stored_key, "{}.index has a slice that is saved in slices", prefix_);
    std::vector<Slice> slices;
    for (const auto& slice : entry.slices()) {
      Slice& added = slices.emplace_back();
      for (const auto& extent : slice.extent()) added.starts.push_back(extent.start());
      added.values = read(key, slice_key(key, slice));
    }
    return assemble(type, shape, slices, fmt::format("{}.index has damaged slices for \"{}\"", prefix_, key));
  }

  const std::string path = fmt::format("{}.data-{:05}-of-{:05}", prefix_, entry.shard_id(), shard_count_);
  std::shared_ptr<const MappedFile>& shard = shards_[entry.shard_id()];
  if (!shard) shard = std::make_shared<const MappedFile>(path);
  if (entry.size() > 0) require_real_content(shard->bytes(), path);
  const int64_t size = std::ssize(shard->bytes());
  require(entry.offset() <= size && entry.size() <= size - entry.offset(),
          "{} is truncated: \"{}\" lies beyond its {} bytes\n  copy or export the model again", path, key, size);
  const std::string_view bytes = shard->bytes().substr(entry.offset(), entry.size());
  require(checksum(bytes) == entry.crc32c(),
          "{} is damaged: the checksum of \"{}\" is wrong\n  copy or export the model again", path, key);
  return array_from_bytes(type, shape, bytes, shard);
}

}  // namespace nt::tensorflow
