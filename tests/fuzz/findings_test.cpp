// Replays what fuzzing has found. The files under findings/READER must be refused, except those named .accepted.
#include "tests/fuzz/readers.hpp"
#include "tests/support/files.hpp"

namespace nt::testing {
namespace {

TEST(Findings, AreRefusedOrReadAsTheirNamesSay) {
  int count = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(NETTUNE_SOURCE_DIR "/tests/fuzz/findings")) {
    if (!file.is_regular_file()) continue;
    const Reader read = readers().at(file.path().parent_path().filename());
    EXPECT_EQ(read(read_file(file.path())), file.path().extension() == ".accepted") << file.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace nt::testing
