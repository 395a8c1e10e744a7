#include "api/text/spellings.hpp"

#include "graph/base/error.hpp"
#include "opsched/codegen/builder.hpp"
#include "tests/support/files.hpp"

namespace nt {
namespace {

TEST(Spellings, OfDurations) {
  const std::pair<const char*, double> durations[] = {{"90", 90},
                                                      {"1e-05", 1e-5},
                                                      {"500ms", 0.5},
                                                      {"1m30s", 90},
                                                      {" 1h 30m ", 5400},
                                                      {"1.5h", 5400},
                                                      {"1H30M15S", 5415},
                                                      {"2 hours 10 min", 7800},
                                                      {"1d", 86400},
                                                      {"30 sec", 30},
                                                      {"1s500ms", 1.5},
                                                      {"01:30:05", 5405},
                                                      {"0", 0}};
  for (const auto& [text, seconds] : durations) EXPECT_DOUBLE_EQ(parse_duration("--time", text), seconds) << text;
  for (const char* text : {"", "m", "-1", "1m-30s", "1h30", "30s1m", "1m1m", "1 30", "1,5h", "1:30", "1:75:00",
                           "1:00:00:00", "1:00:00s", "nan", "inf", "0:0:nan", "1e9", "3 weeks"}) {
    EXPECT_THROW(parse_duration("--time", text), nettune::InputError) << text;
  }
}

TEST(Spellings, OfTasks) {
  for (const char* text : {"0,1,2,7", "0-2,7", "0 - 2, 7", "0 1 2 7", "[0, 1, 2, 7]", "0-1,2-2,7,"}) {
    EXPECT_EQ(parse_tasks("--tasks", text), (std::vector{0, 1, 2, 7})) << text;
  }
  for (const char* text : {"", "[]", "-1", "2-0", "0-", "1,,2", "0-2-4", "0:2", "1.5", "conv", "0-2000000000"}) {
    EXPECT_THROW(parse_tasks("--tasks", text), nettune::InputError) << text;
  }
}

TEST(Spellings, OfTargets) {
  const std::pair<const char*, std::vector<const char*>> names[] = {
      {"cpu", {"cpu", "CPU", "cpu:native", "native", "cpu:host"}},
      {"cpu:x86-64-v3", {"cpu:x86-64-v3", "x86-64-v3", "cpu:x86_64_v3", "x86_64-v3"}},
      {"cpu:neoverse-n1", {"cpu:Neoverse-N1"}},
      {"cuda:sm_90", {"cuda:sm_90", "sm_90", "CUDA:SM90"}},
      {"opencl:1", {"OpenCL:1"}}};
  for (const auto& [standard, spellings] : names) {
    for (const char* spelling : spellings) EXPECT_EQ(standard_target_name(spelling), standard);
  }
}

}  // namespace
}  // namespace nt
