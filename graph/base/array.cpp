#include "graph/base/array.hpp"

#include <cstdlib>
#include <cstring>
#include <new>

#include "graph/base/convert.hpp"
#include "graph/base/error.hpp"

namespace nt {
namespace {

constexpr int64_t alignment = 64;

template <typename T>
T read(const std::byte* data, int64_t position) {
  T value;
  std::memcpy(&value, data + position * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void write(std::byte* data, int64_t position, T value) {
  std::memcpy(data + position * sizeof(T), &value, sizeof(T));
}

}  // namespace

Array::Array(DType type, Shape shape) : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  // calloc gets large blocks as untouched zero pages.
  void* block = std::calloc(byte_count() + alignment, 1);
  if (block == nullptr) throw std::bad_alloc();
  owner_ = std::shared_ptr<void>(block, std::free);
  data_ = static_cast<std::byte*>(block) + (-reinterpret_cast<uintptr_t>(block) % alignment);
}

Array::Array(DType type, Shape shape, const void* data, std::shared_ptr<const void> owner)
    : type_(type),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(static_cast<std::byte*>(const_cast<void*>(data))),
      owner_(std::move(owner)) {}

Array Array::of_reals(DType type, Shape shape, const std::vector<double>& values) {
  Array array(type, std::move(shape));
  ensure(array.size() == std::ssize(values), "the values do not fill the array");
  for (int64_t i = 0; i < array.size(); ++i) array.set_real(i, values[i]);
  return array;
}

Array Array::of_integers(DType type, Shape shape, const std::vector<int64_t>& values) {
  Array array(type, std::move(shape));
  ensure(array.size() == std::ssize(values), "the values do not fill the array");
  for (int64_t i = 0; i < array.size(); ++i) array.set_integer(i, values[i]);
  return array;
}

double Array::real(int64_t position) const {
  if (type_ == DType::f32) return read<float>(data_, position);
  if (type_ == DType::f64) return read<double>(data_, position);
  if (is_half(type_)) return from_half_bits(type_, read<uint16_t>(data_, position));
  return integer_to_real(type_, integer(position));
}

int64_t Array::integer(int64_t position) const {
  if (is_float(type_)) return real_to_integer(DType::i64, real(position));
  switch (byte_size(type_)) {
    case 1: return wrap_to(type_, read<uint8_t>(data_, position));
    case 2: return wrap_to(type_, read<uint16_t>(data_, position));
    case 4: return wrap_to(type_, read<uint32_t>(data_, position));
    default: return read<int64_t>(data_, position);
  }
}

void Array::set_real(int64_t position, double value) {
  if (type_ == DType::f32) return write(data_, position, static_cast<float>(value));
  if (type_ == DType::f64) return write(data_, position, value);
  if (is_half(type_)) return write(data_, position, to_half_bits(type_, round_to_odd(value)));
  set_integer(position, real_to_integer(type_, value));
}

void Array::set_integer(int64_t position, int64_t value) {
  if (is_float(type_)) return set_real(position, integer_to_real(DType::i64, value, type_));
  switch (byte_size(type_)) {
    case 1: return write(data_, position, static_cast<uint8_t>(wrap_to(type_, value)));
    case 2: return write(data_, position, static_cast<uint16_t>(value));
    case 4: return write(data_, position, static_cast<uint32_t>(value));
    default: return write(data_, position, value);
  }
}

std::vector<double> Array::reals() const {
  std::vector<double> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = real(i);
  return values;
}

std::vector<int64_t> Array::integers() const {
  std::vector<int64_t> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = integer(i);
  return values;
}

Array Array::reshaped(Shape shape) const {
  ensure(element_count(shape) == size_, "a reshape changes the size");
  return {type_, std::move(shape), data_, owner_};
}

}  // namespace nt
