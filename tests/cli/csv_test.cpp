#include <gtest/gtest.h>

#include "api/text/text.hpp"

namespace nt {
namespace {

TEST(Csv, TextIsNeverAFormulaOrANumber) {
  EXPECT_EQ(csv_text("conv 3x3, \"a\""), "\"conv 3x3, \"\"a\"\"\"");
  for (const std::string text : {"=1+1", "+a", "-a", "@a", "\t=a", " =a", "0123456789012345", "12345678901234e5"}) {
    EXPECT_EQ(csv_text(text), "\"'" + text + "\"");
  }
  EXPECT_EQ(csv_text("12ab"), "\"12ab\"");
}

}  // namespace
}  // namespace nt
