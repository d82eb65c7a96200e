// Finding, refusing and ranking transport modules.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "test/gtest/ib_services/in_child.h"
#include "test/gtest/ucs/config_fixture.h"
#include "ucp/api/ucp.h"
#include "ucs/sys/descriptor.h"
#include "uct/registry.h"

namespace services_test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Modules : public ucs::test::ConfigFixture {
 protected:
  static fs::path built(const char* file) { return fs::canonical("/proc/self/exe").parent_path() / file; }

  // A copy, so that it is new to the loader.
  static void install(const fs::path& from, const fs::path& to) {
    fs::create_directories(to.parent_path());
    fs::copy_file(from, to);
  }
  static void install_sample(const fs::path& to) { install(built("ib_services/.libs/libsluice_ib.so"), to); }

  static bool is_loaded(const fs::path& file) {
    return read_file("/proc/self/maps").find(fs::absolute(file)) != std::string::npos;
  }

  std::string selection(const char* transports) {
    EXPECT_EQ(modify("MODULE_DIR", "modules"), UCS_OK);
    EXPECT_EQ(modify("TLS", transports), UCS_OK);
    std::string names;
    capture([&] {
      for (const auto& selected : uct::select_components(settings())) (names += selected.component->name) += ' ';
      return UCS_OK;
    });
    return names;
  }

  // Through the C interface of a library that the test has loaded.
  ucs_status_t init_and_open_worker(void* library) {
    const auto init = reinterpret_cast<decltype(&ucp_init_version)>(dlsym(library, "ucp_init_version"));
    const auto create_worker = reinterpret_cast<decltype(&ucp_worker_create)>(dlsym(library, "ucp_worker_create"));
    const auto cleanup = reinterpret_cast<decltype(&ucp_cleanup)>(dlsym(library, "ucp_cleanup"));
    return capture([&] {
      ucp_params_t params{};
      params.field_mask = UCP_PARAM_FIELD_FEATURES;
      params.features = UCP_FEATURE_TAG;
      ucp_context_h context = nullptr;
      ucs_status_t status = init(UCP_API_MAJOR, UCP_API_MINOR, &params, nullptr, &context);
      if (status != UCS_OK) return status;
      const ucp_worker_params_t worker_params{};
      ucp_worker_h worker = nullptr;
      status = create_worker(context, &worker_params, &worker);
      cleanup(context);
      return status;
    });
  }
};

TEST_F(Modules, RankBetweenSharedMemoryAndTcpAndFollowTheList) {
  install_sample("modules/libsluice_sample.so");
  EXPECT_EQ(selection("all"), "self shm rc ud tcp ");
  EXPECT_EQ(logged_, "");
  EXPECT_EQ(selection("ib"), "rc ud ");
  EXPECT_EQ(selection("tcp,ud"), "ud tcp ");
  EXPECT_EQ(selection("^rc"), "self shm ud tcp ");
  EXPECT_EQ(selection("^ud"), "self shm rc tcp ");
  EXPECT_EQ(selection("^ib"), "self shm tcp ");
}

TEST_F(Modules, AreNotLoadedWhenTheListExcludesThem) {
  install_sample("modules/libsluice_ib.so");
  for (const char* transports : {"sm,self,tcp", "posix", "^ib", "^ud,rc"}) {
    selection(transports);
    EXPECT_FALSE(is_loaded("modules/libsluice_ib.so")) << transports;
  }
  selection("^ud");
  EXPECT_TRUE(is_loaded("modules/libsluice_ib.so"));
}

TEST_F(Modules, OtherFilesAreLeftAloneAndTwoNamesCountOnce) {
  install_sample("modules/libuct_ib.so");
  install_sample("modules/libsluice_sample.so.old");
  EXPECT_EQ(selection("ib"), "");
  EXPECT_FALSE(is_loaded("modules"));
  fs::create_symlink("libuct_ib.so", "modules/libsluice_a.so");
  fs::create_symlink("libuct_ib.so", "modules/libsluice_b.so");
  EXPECT_EQ(selection("ib"), "rc ud ");
}

TEST_F(Modules, OneOfAnotherVersionIsRefusedWithOneWarning) {
  install(built(".libs/libsluice_outdated.so"), "modules/libsluice_outdated.so");
  EXPECT_EQ(selection("all"), "self shm tcp ");
  EXPECT_THAT(logged_, AllOf(HasSubstr("WARN"), HasSubstr("libsluice_outdated.so is for another version")));
  selection("all");
  EXPECT_EQ(logged_, "");
}

TEST_F(Modules, OneThatLacksALibraryIsSilentUntilNoTransportIsLeft) {
  std::string image = read_file(built("ib_services/.libs/libsluice_ib.so"));
  image.replace(image.find("libstdc++.so"), 9, "libabsent");
  write_file("modules/libsluice_ib.so", image);
  EXPECT_EQ(selection("all"), "self shm tcp ");
  EXPECT_EQ(logged_, "");
  EXPECT_EQ(selection("rc"), "");
  EXPECT_THAT(uct::describe_host_transports(settings()), AllOf(HasSubstr(" tcp/lo"), HasSubstr("libabsent.so")));
}

TEST_F(Modules, ShareTheLogAndTheCountOfForks) {
  install_sample("modules/libsluice_sample.so");
  const unsigned generation = ucs::fork_generation();
  in_child([&] {
    ASSERT_EQ(modify("LOG_FILE", "log"), UCS_OK);
    selection("rc");
    EXPECT_EQ(read_file("log"), "");
    ASSERT_EQ(modify("LOG_LEVEL", "info"), UCS_OK);
    selection("rc");
    EXPECT_THAT(read_file("log"),
                HasSubstr("INFO  the sample module is in generation " + std::to_string(generation + 1)));
  });
}

TEST_F(Modules, AreFoundBesideTheRealFileOfALibraryWithARelativeName) {
  install(built("../../.libs/libucp.so.0"), "real/libucp.so.0");
  install_sample("real/sluice/libsluice_sample.so");
  fs::create_directory("link");
  fs::create_symlink("../real/libucp.so.0", "link/libucp.so.0");
  in_child([&] {
    void* library = dlopen("link/libucp.so.0", RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    fs::current_path("real");
    set_env("UCX_TLS", "ud");
    set_env("UCX_NET_DEVICES", "busy0");
    set_env("UCX_MODULE_DIR", "/nonexistent");
    // The status shows that an exception of the module's is known for what it is.
    EXPECT_EQ(init_and_open_worker(library), UCS_ERR_BUSY);
    EXPECT_THAT(logged_, HasSubstr("busy0 is in use"));
  });
}

TEST_F(Modules, TheRdmaModuleLoadsAndExportsOnlyItsEntry) {
  install(built("../../.libs/sluice/libsluice_ib.so"), "modules/libsluice_ib.so");
  selection("all");
  EXPECT_EQ(logged_, "");
  EXPECT_THAT(uct::describe_host_transports(settings()), Not(HasSubstr("libsluice_ib.so")));
  void* module = dlopen("modules/libsluice_ib.so", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(module, nullptr);
  EXPECT_EQ(dlsym(module, "ucp_config_read"), nullptr);
}

}  // namespace
}  // namespace services_test
