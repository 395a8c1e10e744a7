// Element types.
#pragma once

#include <cstdint>

#include "graph/base/enum_table.hpp"

namespace nt {

/// f16 and bf16 are storage types: they can be loaded, selected, cast and stored, and arithmetic is done in f32.
/// A boolean takes one byte, 0 or 1.
enum class DType : uint8_t { f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean };

struct DTypeFacts {
  enum class Kind : uint8_t { real, stored_real, signed_integer, unsigned_integer, truth };
  DType value;
  std::string_view name;  ///< NumPy's spelling. Task definitions and model files store it.
  int bytes;
  Kind kind;
};

inline constexpr EnumTable dtype_facts{std::to_array<DTypeFacts>({
    {DType::f32, "float32", 4, DTypeFacts::Kind::real},
    {DType::f64, "float64", 8, DTypeFacts::Kind::real},
    {DType::f16, "float16", 2, DTypeFacts::Kind::stored_real},
    {DType::bf16, "bfloat16", 2, DTypeFacts::Kind::stored_real},
    {DType::i8, "int8", 1, DTypeFacts::Kind::signed_integer},
    {DType::i16, "int16", 2, DTypeFacts::Kind::signed_integer},
    {DType::i32, "int32", 4, DTypeFacts::Kind::signed_integer},
    {DType::i64, "int64", 8, DTypeFacts::Kind::signed_integer},
    {DType::u8, "uint8", 1, DTypeFacts::Kind::unsigned_integer},
    {DType::u16, "uint16", 2, DTypeFacts::Kind::unsigned_integer},
    {DType::u32, "uint32", 4, DTypeFacts::Kind::unsigned_integer},
    {DType::u64, "uint64", 8, DTypeFacts::Kind::unsigned_integer},
    {DType::boolean, "bool", 1, DTypeFacts::Kind::truth},
})};

constexpr bool is_half(DType type) { return dtype_facts[type].kind == DTypeFacts::Kind::stored_real; }
constexpr bool is_float(DType type) { return dtype_facts[type].kind == DTypeFacts::Kind::real || is_half(type); }
constexpr bool is_signed_integer(DType type) { return dtype_facts[type].kind == DTypeFacts::Kind::signed_integer; }
constexpr bool is_integer(DType type) {
  return is_signed_integer(type) || dtype_facts[type].kind == DTypeFacts::Kind::unsigned_integer;
}
constexpr int byte_size(DType type) { return dtype_facts[type].bytes; }
constexpr std::string_view to_string(DType type) { return dtype_facts[type].name; }
constexpr std::optional<DType> parse_dtype(std::string_view name) { return dtype_facts.find(name); }

/// Conversions between a storage type's bits and values, rounding to nearest even.
uint16_t to_half_bits(DType type, float value);
float from_half_bits(DType type, uint16_t bits);

}  // namespace nt
