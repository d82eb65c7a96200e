#include "uct/module_loader.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <forward_list>
#include <map>
#include <mutex>

#include "ucs/log/log.h"

namespace uct {
namespace {

namespace fs = std::filesystem;

struct Attempt {
  fs::path file;
  const Module* module = nullptr;
  std::string excuse;
};

// In a program that has its own copy of this code, the library is the libucp that it has loaded, if any.
fs::path directory_beside_library() {
  Dl_info info{};
  link_map* library = nullptr;
  // Unlike the library's name, its origin does not depend on today's working directory.
  std::array<char, PATH_MAX> origin{};
  if (dladdr1(reinterpret_cast<void*>(directory_beside_library), &info, reinterpret_cast<void**>(&library),
              RTLD_DL_LINKMAP) == 0) {
    return {};
  }
  if (*library->l_name == '\0') library = static_cast<link_map*>(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD));
  if (library == nullptr || dlinfo(library, RTLD_DI_ORIGIN, origin.data()) != 0) return {};
  std::error_code error;
  const fs::path file = fs::canonical(origin.data() / fs::path(library->l_name).filename(), error);
  return error ? fs::path() : file.parent_path() / "sluice";
}

bool host_may_have_rdma() {
  std::error_code error;
  return fs::directory_iterator("/sys/class/infiniband", error) != fs::directory_iterator() ||
         fs::exists("/dev/infiniband", error) || dlsym(RTLD_DEFAULT, "ibv_get_device_list") != nullptr;
}

// Loading rdma-core and hwloc takes longer than all the rest of a start, so their module is spared where it is of no
// use. Empty if the file is to be loaded.
std::string_view reason_to_skip(const fs::path& name, const ucs::Settings& settings) {
  if (name != "libsluice_ib.so") return {};
  const ucs::NameList& wanted = settings.transports;
  if (wanted.negated && (!wanted.allows("ib") || (!wanted.allows("rc") && !wanted.allows("ud")))) {
    return "UCX_TLS excludes RDMA";
  }
  return !settings.module_dir.empty() || host_may_have_rdma() ? "" : "this host has no RDMA device";
}

Attempt try_loading(const fs::path& file) {
  Attempt attempt{file, nullptr, {}};
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    // Most hosts that lack what a module needs have no use for it.
    attempt.excuse = fmt::format("cannot load {}: {}", file.native(), dlerror());
    ucs::log::diag("{}", attempt.excuse);
    return attempt;
  }
  const auto entry = reinterpret_cast<decltype(&sluice_module)>(dlsym(library, "sluice_module"));
  const Module* module = entry != nullptr ? entry() : nullptr;
  if (module != nullptr && module->version == kModuleVersion) {
    attempt.module = module;
    return attempt;
  }
  attempt.excuse = fmt::format("{} is {}", file.native(),
                               module == nullptr ? "no transport module" : "for another version of Sluice");
  ucs::log::warn("{}, and is ignored", attempt.excuse);
  return attempt;
}

const Attempt& load_once(const fs::path& file) {
  struct Attempts {
    std::mutex mutex;
    std::forward_list<Attempt> all;
  };
  static Attempts* const attempts = [] {
    pthread_atfork(nullptr, nullptr, [] {
      if (attempts != nullptr) new (&attempts->mutex) std::mutex;
    });
    return new Attempts;
  }();
  std::unique_lock held(attempts->mutex);
  const auto earlier = std::ranges::find(attempts->all, file, &Attempt::file);
  if (earlier != attempts->all.end()) return *earlier;
  // A library's constructor that calls in holds the dynamic loader's lock. Two attempts at once give the same result.
  held.unlock();
  Attempt attempt = try_loading(file);
  held.lock();
  return attempts->all.emplace_front(std::move(attempt));
}

// By name. A file hides any later one of the same name.
std::map<fs::path, fs::path> find_files(const ucs::Settings& settings) {
  std::map<fs::path, fs::path> files;
  std::error_code error;
  // A set-user-id program must not run code that its caller has chosen.
  const fs::path chosen = getauxval(AT_SECURE) == 0 ? fs::absolute(settings.module_dir, error) : fs::path();
  for (const fs::path& directory : {chosen, directory_beside_library()}) {
    for (fs::directory_iterator next(directory, error), end; next != end; next.increment(error)) {
      const fs::path name = next->path().filename();
      if (name.native().starts_with("libsluice_") && name.extension() == ".so") files.emplace(name, next->path());
    }
  }
  return files;
}

}  // namespace

FoundModules load_modules(const ucs::Settings& settings) {
  const auto files = find_files(settings);
  FoundModules found;
  if (files.empty()) {
    found.excuses.push_back(
        fmt::format("there is no transport module in UCX_MODULE_DIR or '{}'", directory_beside_library().native()));
  }
  for (const auto& [name, file] : files) {
    if (const std::string_view reason = reason_to_skip(name, settings); !reason.empty()) {
      found.excuses.emplace_back(reason);
    } else if (const Attempt& attempt = load_once(file); attempt.module == nullptr) {
      found.excuses.push_back(attempt.excuse);
    } else if (std::ranges::count(found.loaded, attempt.module) == 0) {  // A file may have two names.
      found.loaded.push_back(attempt.module);
    }
  }
  return found;
}

void share_process_state(const Module& module) {
  static const ProcessState state{.log = {.enabled = ucs::log::enabled,
                                          .write =
                                              [](ucs_log_level_t level, const char* message) noexcept {
                                                ucs::log::write(level, "{}", fmt::make_format_args(message));
                                              }},
                                  .descriptors = ucs::descriptor_registry()};
  module.join(state);
}

}  // namespace uct
