#include "tests/opsched_schedules/amx_emulation.hpp"

#include <ucontext.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>

namespace nt::testing {
namespace {

struct Tile {
  int rows = 0;
  int row_bytes = 0;
  std::array<std::array<uint8_t, 64>, 16> data{};

  template <typename Element>
  Element at(int row, size_t position) const {
    Element value;
    std::memcpy(&value, &data[row][position * sizeof value], sizeof value);
    return value;
  }
};

struct AmxState {
  std::array<Tile, 8> tiles;
  bool is_configured = false;
  int64_t products = 0;
};

AmxState amx_state;

void require_legal(bool condition) {
  if (!condition) std::abort();
}

#if defined(__x86_64__)
/// An instruction with a three-byte VEX prefix in the opcode map 0F38, which is where all of AMX lies.
struct Decoded {
  enum Prefix : uint8_t { none, x66, xf3, xf2 };
  int prefix = none;
  int opcode = 0;
  int reg = 0, rm = 0, third = 0;
  bool has_memory = false;
  int64_t base = 0;    ///< With the displacement.
  int64_t stride = 0;  ///< The scaled index register.
  int length = 5;
};

Decoded decode_instruction(const greg_t* registers) {
  constexpr std::array numbered{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const auto* code = std::bit_cast<const uint8_t*>(registers[REG_RIP]);
  require_legal(code[0] == 0xc4 && (code[1] & 0x1f) == 2 && (code[2] & 0x84) == 0);
  const int mode = code[4] >> 6;
  Decoded found{code[2] & 3, code[3], code[4] >> 3 & 7, code[4] & 7, ~code[2] >> 3 & 15, mode != 3};
  if (!found.has_memory) return found;
  int base = found.rm;
  if (found.rm == 4) {
    const int sib = code[found.length++], index = (sib >> 3 & 7) | (~code[1] >> 3 & 8);
    found.stride = index == 4 ? 0 : registers[numbered[index]] << (sib >> 6);
    base = sib & 7;
  }
  const bool has_no_base = mode == 0 && base == 5;
  int32_t displacement = 0;
  if (mode == 1) displacement = (code[found.length++] ^ 0x80) - 0x80;
  if (mode == 2 || has_no_base) {
    std::memcpy(&displacement, code + found.length, sizeof displacement);
    found.length += sizeof displacement;
  }
  const int64_t after = found.rm == 4 ? 0 : registers[REG_RIP] + found.length;
  found.base = displacement + (has_no_base ? after : registers[numbered[base | (~code[1] >> 2 & 8)]]);
  return found;
}

void configure(const uint8_t* table) {
  require_legal(table[0] == 1 && table[1] == 0);
  for (int t = 0; t < 8; ++t) {
    Tile& tile = amx_state.tiles[t] = {table[48 + t], table[16 + 2 * t] | table[17 + 2 * t] << 8};
    require_legal(tile.rows <= 16 && tile.row_bytes <= 64);
  }
  amx_state.is_configured = true;
}

/// Row m, word n of the sums gains the products of row m of `a` with word n of each row of `b`.
template <typename Sum, typename A, typename B, typename Product>
void multiply_tiles(Tile& sums, const Tile& a, const Tile& b, const Product& product) {
  require_legal(&sums != &a && &sums != &b && &a != &b);
  require_legal(sums.rows == a.rows && sums.row_bytes == b.row_bytes && a.row_bytes == 4 * b.rows);
  constexpr size_t group = 4 / sizeof(A);
  for (int m = 0; m < sums.rows; ++m) {
    for (size_t n = 0; n < sums.row_bytes / sizeof(Sum); ++n) {
      Sum total = sums.at<Sum>(m, n);
      for (int k = 0; k < b.rows; ++k) {
        for (size_t j = 0; j < group; ++j) total += product(a.at<A>(m, k * group + j), b.at<B>(k, n * group + j));
      }
      std::memcpy(&sums.data[m][n * sizeof total], &total, sizeof total);
    }
  }
  ++amx_state.products;
}

void perform(const Decoded& instruction) {
  auto& tiles = amx_state.tiles;
  Tile& tile = tiles[instruction.reg];
  const auto is = [&](int opcode, int prefix) { return instruction.opcode == opcode && instruction.prefix == prefix; };
  const auto row = [&](int number) { return std::bit_cast<uint8_t*>(instruction.base + number * instruction.stride); };
  if (is(0x49, Decoded::none) && instruction.has_memory) return configure(row(1));
  require_legal(amx_state.is_configured && instruction.third < 8);
  if (is(0x49, Decoded::none)) {
    amx_state.is_configured = false;
  } else if (is(0x49, Decoded::xf2)) {
    tile.data = {};
  } else if (is(0x4b, Decoded::xf2)) {
    for (int r = 0; r < tile.rows; ++r) std::memcpy(tile.data[r].data(), row(r), tile.row_bytes);
  } else if (is(0x4b, Decoded::xf3)) {
    for (int r = 0; r < tile.rows; ++r) std::memcpy(row(r), tile.data[r].data(), tile.row_bytes);
  } else if (is(0x5e, Decoded::x66)) {
    multiply_tiles<uint32_t, uint8_t, int8_t>(tile, tiles[instruction.rm], tiles[instruction.third],
                                              [](int a, int b) { return a * b; });
  } else {
    require_legal(is(0x5c, Decoded::xf3));
    const auto real = [](uint32_t bits) { return std::bit_cast<float>(bits << 16); };
    multiply_tiles<float, uint16_t, uint16_t>(tile, tiles[instruction.rm], tiles[instruction.third],
                                              [&](uint16_t a, uint16_t b) { return real(a) * real(b); });
  }
}

void on_illegal_instruction(int, siginfo_t*, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Decoded instruction = decode_instruction(registers);
  perform(instruction);
  registers[REG_RIP] += instruction.length;
}
#else
void on_illegal_instruction(int, siginfo_t*, void*) { require_legal(false); }
#endif

}  // namespace

AmxEmulation::AmxEmulation() {
  amx_state = {};
  struct sigaction action{};
  action.sa_sigaction = on_illegal_instruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, &previous_);
}

AmxEmulation::~AmxEmulation() { sigaction(SIGILL, &previous_, nullptr); }

int64_t AmxEmulation::products() { return amx_state.products; }

bool AmxEmulation::holds_tiles() { return amx_state.is_configured; }

}  // namespace nt::testing
