// JSON that refuses a number which its field cannot hold. The library's own type would wrap or truncate it.
#pragma once

#include <nlohmann/json.hpp>
#include <utility>

namespace nt::runtime {

template <typename Value, typename = void>
struct ExactSerializer : nlohmann::adl_serializer<Value> {};

template <typename Whole>
struct ExactSerializer<Whole,
                       std::enable_if_t<(std::is_integral_v<Whole> && sizeof(Whole) > 1) || std::is_enum_v<Whole>>> {
  using Number =
      typename std::conditional_t<std::is_enum_v<Whole>, std::underlying_type<Whole>, std::type_identity<Whole>>::type;

  template <typename Json>
  static void to_json(Json& out, Whole value) {
    nlohmann::to_json(out, value);
  }

  template <typename Json>
  static void from_json(const Json& in, Whole& value) {
    const bool fits = in.is_number_unsigned()
                          ? std::in_range<Number>(*in.template get_ptr<const uint64_t*>())
                          : in.is_number_integer() && std::in_range<Number>(*in.template get_ptr<const int64_t*>());
    if (!fits) throw Json::type_error::create(302, "a value is not a whole number in its field's range", &in);
    nlohmann::from_json(in, value);
  }
};

using ExactJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, double,
                                       std::allocator, ExactSerializer>;

/// Bytes that are not UTF-8 are replaced.
inline std::string text_of(const ExactJson& value) {
  return value.dump(-1, ' ', false, ExactJson::error_handler_t::replace);
}

}  // namespace nt::runtime

/// Makes a struct an object with these members as its keys, all required.
#define NT_JSON_FIELDS(Type, ...)                                                             \
  inline void to_json(nt::runtime::ExactJson& nlohmann_json_j, const Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))                  \
  }                                                                                           \
  inline void from_json(const nt::runtime::ExactJson& nlohmann_json_j,                        \
                        Type& nlohmann_json_t) { /* NOLINT(bugprone-macro-parentheses) */     \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))                \
  }
