// Settings and ucx.conf. They are parsed but never applied, since UCX_LOG_FILE would create a file.
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "target.h"
#include "ucs/config/options.h"
#include "ucs/config/source.h"
#include "ucs/config/text.h"
#include "ucs/config/value.h"
#include "ucs/sys/descriptor.h"

namespace fuzz {
namespace {

Data text_seed(std::string_view text) {
  const ucs::Bytes bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

void parse_value(const ucs::Option& option, std::string_view text) {
  ucs::Settings settings;
  try {
    option.parse(ucs::text::trim(text), settings);
  } catch (const ucs::value::BadValue&) {
    return require(settings == ucs::Settings{}, "a bad value changes nothing");
  }
  ucs::Settings again;
  option.parse(ucs::text::trim(option.format(settings)), again);
  require(again == settings, "a printed value reads back the same");
}

const Target kSetting(
    "setting",
    [] {
      std::vector<Data> seeds;
      for (uint8_t row = 0; row < ucs::options().size(); ++row) {
        seeds.push_back(join(row, text_seed(ucs::options()[row].format({}))));
        for (const char* value : {"^sm, \\rc:aux", "intra:8K,inter:inf", "2.5ms", "7000-7063", "0x7fff", " Auto\r"}) {
          seeds.push_back(join(row, text_seed(value)));
        }
      }
      return seeds;
    },
    [](ucs::Bytes input) {
      const ucs::Option& option = ucs::options()[next<uint8_t>(input) % ucs::options().size()];
      parse_value(option, {reinterpret_cast<const char*>(input.data()), input.size()});
    });

void read_file(ucs::Bytes input) {
  const ucs::Descriptor file(memfd_create("ucx.conf", MFD_CLOEXEC), "memfd_create");
  require(write(file.get(), input.data(), input.size()) == static_cast<ssize_t>(input.size()), "the file is written");
  std::vector<std::string> complaints;
  for (const auto& [name, value, origin] :
       ucs::collect_assignments("MPI", fmt::format("/proc/self/fd/{}", file.get()), complaints)) {
    if (const ucs::Option* option = ucs::find_option(name)) {
      parse_value(*option, value);
    } else if (!ucs::is_foreign_option(name)) {
      ucs::nearest_options(name);
    }
  }
}

const Target kFile(
    "ucx.conf",
    [] {
      std::vector seeds{text_seed("\xEF\xBB\xBF# A note\r\nexport UCX_TLS = \"sm,tcp\" ; more\r\n"),
                        text_seed("[Grace]\nCPU model=Grace\nUCX_TLS=rc\n[other]\nUCX_MM_SEG=1\n"),
                        text_seed("MPI_UCX_RNDV_THRESH=64K\nUCX_TSL='x'\nnonsense\n")};
      for (const ucs::Option& option : ucs::options()) {
        seeds.push_back(text_seed(fmt::format("UCX_{}={}", option.name, option.format({}))));
      }
      return seeds;
    },
    read_file);

}  // namespace
}  // namespace fuzz
