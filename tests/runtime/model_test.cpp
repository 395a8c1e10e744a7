#include <sys/wait.h>

#include <numeric>
#include <thread>

#include "runtime/cpu/library.hpp"
#include "runtime/cpu/machine.hpp"
#include "runtime/error.hpp"
#include "runtime/format/container.hpp"
#include "tests/support/files.hpp"

namespace nt::runtime {
namespace {

using namespace nt::testing;
using Space = Location::Space;

constexpr int64_t count = 64, bytes = count * sizeof(float);

class ModelFileTest : public ::testing::Test {
 protected:
  /// y = reverse(x) + 1, refusing negative values, and z = 2 × the weights.
  std::string write(
      const std::function<void(Manifest&)>& change = [](Manifest&) {}, float weight = 4, int64_t unused_bytes = 3) {
    ModelWriter writer(folder / "model.ntm");
    writer.add_weights(std::string(unused_bytes, static_cast<char>(weight)));
    const std::vector<float> weights(count, weight);
    const int64_t offset = writer.add_weights({reinterpret_cast<const char*>(weights.data()), bytes});
    const ElementType f32 = *find_element_type("float32");
    Manifest manifest{.target = "cpu:test",
                      .architecture = cpu_architecture(),
                      .arena_bytes = 2 * bytes,
                      .inputs = {{"x", f32, {8, 8}}},
                      .outputs = {{"y", f32, {count}}, {"z", f32, {count}}},
                      .tasks = {{.name = "check", .kernel = {"positive_only", {count}}},
                                {.kernel = {"two_phases", {count, count}, bytes}},
                                {.kernel = {"twice", {count}}}},
                      .steps = {{0, {{Space::input, 0, bytes}, {Space::arena, 0, bytes}}},
                                {1, {{Space::arena, 0, bytes}, {Space::output, 0, bytes}}, bytes},
                                {2, {{Space::weights, offset, bytes}, {Space::output, 1, bytes}}}}};
    change(manifest);
    writer.finish(read_file(NETTUNE_BINARY_DIR "/libtest_kernels.so"), manifest);
    return folder / "model.ntm";
  }

  static std::string refusal(const std::string& path, nettune_status expected = NETTUNE_INVALID_MODEL) {
    nettune_model* model = nullptr;
    EXPECT_EQ(nettune_model_load(path.c_str(), &model), expected);
    EXPECT_EQ(model, nullptr);
    return nettune_last_error();
  }

  Folder folder;
};

struct Caller {
  Caller(const nettune_model* model, int threads) {
    EXPECT_EQ(nettune_context_create(model, threads, &context), NETTUNE_OK);
    nettune_model_input(model, 0, nullptr, &input);
    nettune_model_output(model, 0, nullptr, &outputs[0]);
    nettune_model_output(model, 1, nullptr, &outputs[1]);
    std::iota(x.begin(), x.end(), 0.0F);
    input.data = x.data();
    outputs[0].data = y.data();
    outputs[1].data = z.data();
  }
  ~Caller() { nettune_context_free(context); }
  nettune_status run() { return nettune_context_run(context, &input, 1, outputs, 2); }

  nettune_context* context = nullptr;
  nettune_tensor input{}, outputs[2]{};
  std::array<float, count> x{}, y{}, z{};
};

auto load(const std::string& path) {
  nettune_model* model = nullptr;
  EXPECT_EQ(nettune_model_load(path.c_str(), &model), NETTUNE_OK) << nettune_last_error();
  return std::unique_ptr<nettune_model, decltype(&nettune_model_free)>(model, nettune_model_free);
}

TEST_F(ModelFileTest, ThreadsWithTheirOwnContextsShareOneModel) {
  const auto model = load(write());
  std::vector<std::jthread> callers;
  for (int threads = 0; threads < 8; ++threads) {
    callers.emplace_back([&, threads] {
      Caller caller(model.get(), threads);
      for (int run = 0; run < 100; ++run) {
        caller.x[0] = static_cast<float>(run);
        ASSERT_EQ(caller.run(), NETTUNE_OK);
        for (int i = 0; i < count; ++i) ASSERT_EQ(caller.y[i], caller.x[count - 1 - i] + 1);
        ASSERT_EQ(caller.z[count - 1], 8);
      }
    });
  }
}

TEST_F(ModelFileTest, AForkedChildRunsAndFreesItsParentsContext) {
  const auto model = load(write());
  std::optional<Caller> caller(std::in_place, model.get(), 3);
  ASSERT_EQ(caller->run(), NETTUNE_OK);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // Until its threads sleep.
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    caller->y[0] = -1;
    const bool ran = caller->run() == NETTUNE_OK && caller->y[0] == caller->x[count - 1] + 1;
    caller.reset();
    _exit(ran ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Version, OfTheHeaderIsTheLibrarys) {
  EXPECT_EQ(nettune_version(), std::to_string(NETTUNE_VERSION_MAJOR) + "." + std::to_string(NETTUNE_VERSION_MINOR) +
                                   "." + std::to_string(NETTUNE_VERSION_PATCH));
}

/// The sanitize preset checks the heap too.
TEST_F(ModelFileTest, ManyLoadsAndRunsLeaveNoFileOrMappingBehind) {
  const std::string path = write();
  const auto held = [&] {
    const std::string mappings = read_file("/proc/self/maps");
    return std::tuple(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}),
                      mappings.find(folder.path()) != std::string::npos,
                      mappings.find("nettune-code") != std::string::npos);
  };
  const auto before = held();
  for (int loads = 0; loads < 1000; ++loads) {
    const auto model = load(path);
    Caller caller(model.get(), 2);
    for (int runs = 0; runs < 10; ++runs) ASSERT_EQ(caller.run(), NETTUNE_OK);
    if (loads > 0) continue;
    EXPECT_EQ(held(), std::tuple(std::get<0>(before), false, true));
  }
  EXPECT_EQ(held(), before);
}

TEST_F(ModelFileTest, ALoadedModelIgnoresWhatHappensToItsFile) {
  const std::string other = read_file(write([](Manifest&) {}, 5));
  const std::string path = write();
  const auto model = load(path);
  for (const std::string& content : {other, std::string(other.size(), '\0'), std::string()}) {
    folder.write("model.ntm", content);  // In place, as cp does.
    Caller caller(model.get(), 2);
    ASSERT_EQ(caller.run(), NETTUNE_OK);
    EXPECT_EQ(caller.z[0], 8);
  }
  const auto newer = load(folder.write("model.ntm", other));
  Caller caller(newer.get(), 1);
  ASSERT_EQ(caller.run(), NETTUNE_OK);
  EXPECT_EQ(caller.z[0], 10);
}

TEST_F(ModelFileTest, AFileThatIsBeingRewrittenIsRefusedOrWhole) {
  const auto version = [&](float weight) {
    return read_file(write([&](Manifest& m) { m.inputs[0].name = std::to_string(weight); }, weight, 4 << 20));
  };
  const std::string versions[] = {version(4), version(5)};
  const std::jthread writer([&](const std::stop_token& stop) {
    for (int turn = 0; !stop.stop_requested(); ++turn) {
      folder.write("model.ntm", versions[turn % 2]);
      std::this_thread::sleep_for(std::chrono::milliseconds(1 << turn % 8));
    }
  });
  for (int loaded = 0, refused = 0; loaded < 50 || refused < 50;) {
    nettune_model* model = nullptr;
    if (const nettune_status status = nettune_model_load((folder / "model.ntm").c_str(), &model)) {
      ASSERT_EQ(status, NETTUNE_INVALID_MODEL);
      ++refused;
      continue;
    }
    ++loaded;
    const char* name = nullptr;
    nettune_model_input(model, 0, &name, nullptr);
    const float weight = std::stof(name);
    Caller caller(model, 1);
    nettune_model_free(model);
    ASSERT_EQ(caller.run(), NETTUNE_OK);
    ASSERT_EQ(caller.z[0], 2 * weight);
  }
}

TEST_F(ModelFileTest, EqualFilesShareTheirWeightsAndAreStillChecked) {
  std::string content = read_file(write());
  const ModelFile first = open_model_file(folder / "model.ntm");
  EXPECT_EQ(open_model_file(folder.write("copy", content)).content, first.content);
  content[200] ^= 1;
  EXPECT_TRUE(contains(refusal(folder.write("copy", content)), "damaged"));
}

TEST(Library, KeepsItsOwnCodeAndNoDescriptorWhenTheHostClosesThemAll) {
  const std::string twice = read_file(NETTUNE_BINARY_DIR "/libtest_kernels.so");
  const KernelInfo info{"twice", {count}};
  const auto as_a_daemon = [&] {
    closefrom(3);
    std::optional<Library> first(twice);
    closefrom(3);
    const Library second(twice);
    const bool apart = first->kernel(info)[0].function != second.kernel(info)[0].function;
    closefrom(3);
    const int hosts_own = dup(STDERR_FILENO);
    first.reset();
    _exit(!apart ? 1 : close(hosts_own) != 0 ? 2 : 0);
  };
  EXPECT_EXIT(as_a_daemon(), ::testing::ExitedWithCode(0), "");
}

TEST_F(ModelFileTest, RefusesWrongTensorsByName) {
  const auto model = load(write());
  const int64_t flat[] = {count, 1};
  const std::pair<std::function<void(Caller&)>, std::string> cases[] = {
      {[](Caller& c) { c.input.type = NETTUNE_INT64; }, "input \"x\" has type int64; the model wants float32"},
      {[&](Caller& c) { c.input.shape = flat; }, "input \"x\" has shape 64x1; the model wants 8x8"},
      {[](Caller& c) { c.input.memory = NETTUNE_DEVICE; }, "host memory"},
      {[](Caller& c) { c.outputs[1].data = nullptr; }, "output \"z\" has no data"},
      {[](Caller& c) { c.input.data = static_cast<char*>(c.input.data) + 1; }, "not aligned"},
      {[](Caller& c) { c.outputs[0].data = c.x.data() + 3; }, "output \"y\" overlaps \"x\""},
      {[](Caller& c) { c.outputs[1].data = c.y.data(); }, "output \"z\" overlaps \"y\""}};
  for (const auto& [spoil, message] : cases) {
    Caller caller(model.get(), 1);
    spoil(caller);
    EXPECT_EQ(caller.run(), NETTUNE_INVALID_ARGUMENT);
    EXPECT_TRUE(contains(nettune_last_error(), message));
  }
}

TEST_F(ModelFileTest, AContextOutlivesABadIndex) {
  const auto model = load(write());
  Caller caller(model.get(), 2);
  caller.x[50] = -1;
  EXPECT_EQ(caller.run(), NETTUNE_INDEX_OUT_OF_RANGE);
  EXPECT_TRUE(contains(nettune_last_error(), "task 0 (check)"));
  caller.x[50] = 1;
  EXPECT_EQ(caller.run(), NETTUNE_OK);
}

TEST_F(ModelFileTest, RefusesEveryTruncationAndFlippedBit) {
  const std::string whole = read_file(write());
  for (size_t i = 1; i < whole.size(); i += i < 70 ? 1 : 211) {
    EXPECT_TRUE(contains(refusal(folder.write("cut", whole.substr(0, i))), "truncated"));
    std::string flipped = whole;
    flipped[i] ^= static_cast<char>(1 << i % 8);
    refusal(folder.write("flipped", flipped));
  }
  EXPECT_TRUE(contains(refusal(folder.write("long", whole + "x")), "damaged"));
}

TEST_F(ModelFileTest, NamesWhatAFileIsInstead) {
  std::string newer = read_file(write());
  newer[8] = 3;
  EXPECT_TRUE(contains(refusal(folder.write("newer", newer)), "model format 3"));
  EXPECT_TRUE(contains(refusal(folder.write("empty", "")), "is empty"));
  EXPECT_TRUE(contains(refusal(folder.write("text", "hello")), "not a compiled nettune model"));
  EXPECT_TRUE(contains(refusal(folder / "absent"), "No such file"));
  EXPECT_TRUE(contains(refusal(folder.path()), "is a folder"));
}

TEST_F(ModelFileTest, NamesTheFeatureThatTheCpuLacks) {
  EXPECT_TRUE(
      contains(refusal(write([](Manifest& m) { m.features = {"sme9"}; }), NETTUNE_UNSUPPORTED_DEVICE), "lacks sme9"));
  EXPECT_TRUE(
      contains(refusal(write([](Manifest& m) { m.architecture = "vax"; }), NETTUNE_UNSUPPORTED_DEVICE), "not vax"));
}

TEST_F(ModelFileTest, RefusesAManifestThatPointsOutsideItsMemory) {
  EXPECT_TRUE(contains(refusal(write([](Manifest& m) { m.arena_bytes = bytes; })), "outside the arena"));
  EXPECT_TRUE(
      contains(refusal(write([](Manifest& m) { m.steps[2].operands[0].position += 64; })), "outside its memory"));
  EXPECT_TRUE(contains(refusal(write([](Manifest& m) { m.steps[0].task = 3; })), "names no task"));
}

TEST_F(ModelFileTest, StoresEqualWeightsOnceAndLeavesNothingUnfinished) {
  folder.write("model.ntm", "old");
  {
    ModelWriter writer(folder / "model.ntm");
    EXPECT_EQ(writer.add_weights("abc"), 0);
    EXPECT_EQ(writer.add_weights("abd"), 64);
    EXPECT_EQ(writer.add_weights("abc"), 0);
  }
  EXPECT_EQ(read_file(folder / "model.ntm"), "old");
  EXPECT_EQ(folder.entry_count(), 1);
}

}  // namespace
}  // namespace nt::runtime
