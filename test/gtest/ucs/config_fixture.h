// A test's own world of settings: an empty directory as home and working directory, and no UCX variables.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <string>

#include "ucs/config/config.h"

namespace ucs::test {

class ConfigFixture : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "sluice-config-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    directory_ = std::filesystem::absolute(pattern);
    std::filesystem::current_path(directory_);

    std::vector<std::string> inherited;
    for (char** entry = environ; *entry != nullptr; ++entry) inherited.emplace_back(*entry, std::strcspn(*entry, "="));
    for (const std::string& name : inherited) {
      if (name.find("UCX_") != std::string::npos) set_env(name, nullptr);
    }
    set_env("HOME", (directory_ / "home").c_str());
    ASSERT_EQ(read(), UCS_OK);
  }

  void TearDown() override {
    for (const auto& [name, value] : saved_env_) put_env(name, value ? value->c_str() : nullptr);
    log::configure(Settings{});
    std::filesystem::current_path(original_directory_);
    std::filesystem::remove_all(directory_);
  }

  /// A null value unsets the variable.
  void set_env(const std::string& name, const char* value) {
    const char* old = std::getenv(name.c_str());
    saved_env_.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    put_env(name, value);
  }

  void write_file(const std::string& name, std::string_view content) const {
    std::filesystem::create_directories((directory_ / name).parent_path());
    std::ofstream(directory_ / name, std::ios::binary) << content;
  }

  static std::string read_file(const std::string& path) {
    std::ostringstream content;
    content << std::ifstream(path).rdbuf();
    return content.str();
  }

  /// Runs the action and keeps what it logged in `logged_`.
  template <typename Action>
  ucs_status_t capture(Action action) {
    testing::internal::CaptureStderr();
    const ucs_status_t status = action();
    logged_ = testing::internal::GetCapturedStderr();
    return status;
  }

  ucs_status_t read(const char* prefix = nullptr, const char* filename = nullptr) {
    return capture([&] { return Config::read(prefix, filename, config_); });
  }

  ucs_status_t modify(std::string_view name, std::string_view value) {
    return capture([&] { return config_.modify(name, value); });
  }

  std::string print(unsigned flags) const {
    FILE* file = std::fopen("printed", "w");
    config_.print(file, "A title", static_cast<ucs_config_print_flags_t>(flags));
    std::fclose(file);
    return read_file("printed");
  }

  const Settings& settings() const { return config_.settings(); }

  Config config_;
  std::string logged_;

 private:
  static void put_env(const std::string& name, const char* value) {
    ASSERT_EQ(value != nullptr ? setenv(name.c_str(), value, 1) : unsetenv(name.c_str()), 0);
  }

  std::filesystem::path original_directory_ = std::filesystem::current_path();
  std::filesystem::path directory_;
  std::map<std::string, std::optional<std::string>> saved_env_;
};

}  // namespace ucs::test
