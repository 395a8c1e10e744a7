// libFuzzer's entry point. NETTUNE_FUZZ_READER names the reader.
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/readers.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("NETTUNE_FUZZ_READER");
  static const nt::testing::Reader read = nt::testing::readers().at(name ? name : "");
  read({reinterpret_cast<const char*>(data), size});
  return 0;
}
