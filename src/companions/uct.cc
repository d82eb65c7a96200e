// libuct: the transports and devices of the registry, in the shape of UCT's components and memory domains.
#include "uct/api/uct.h"

#include <algorithm>
#include <memory>
#include <span>

#include "ucs/config/config.h"
#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/registry.h"

struct uct_component {
  std::string name;
};

struct uct_md_config : ucs::Config {};

struct uct_md {
  std::string transport;
  ucs::Settings settings;
};

namespace {

/// Found once, since a handle must stay valid without the list it came in.
std::vector<uct_component>& components() {
  static std::vector<uct_component> found = [] {
    std::vector<uct_component> result;
    ucs::Settings unrestricted;
    if (ucs::Config config; ucs::Config::read(nullptr, nullptr, config) == UCS_OK) {
      unrestricted.module_dir = config.settings().module_dir;
    }
    for (const uct::Resource& resource : uct::list_resources(unrestricted)) {
      if (result.empty() || result.back().name != resource.transport) result.push_back({resource.transport});
    }
    return result;
  }();
  return found;
}

void copy_name(std::span<char> to, std::string_view name) { to[name.copy(to.data(), to.size() - 1)] = '\0'; }

uct_device_type_t device_type(std::string_view transport) {
  if (transport == "self") return UCT_DEVICE_TYPE_SELF;
  return transport == "shm" ? UCT_DEVICE_TYPE_SHM : UCT_DEVICE_TYPE_NET;
}

}  // namespace

ucs_status_t uct_query_components(uct_component_h** components_p, unsigned* num_components_p) try {
  std::vector<uct_component>& all = components();
  *components_p = new uct_component_h[all.size()];
  *num_components_p = static_cast<unsigned>(all.size());
  std::transform(all.begin(), all.end(), *components_p, [](uct_component& component) { return &component; });
  return UCS_OK;
} catch (...) {
  return ucs::report_exception("uct_query_components");
}

void uct_release_component_list(uct_component_h* components) { delete[] components; }

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t* component_attr) {
  const auto wants = [&](uct_component_attr_field field) { return (component_attr->field_mask & field) != 0; };
  if (wants(UCT_COMPONENT_ATTR_FIELD_NAME)) copy_name(component_attr->name, component->name);
  if (wants(UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT)) component_attr->md_resource_count = 1;
  if (wants(UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES)) copy_name(component_attr->md_resources->md_name, component->name);
  if (wants(UCT_COMPONENT_ATTR_FIELD_FLAGS)) component_attr->flags = 0;
  return UCS_OK;
}

ucs_status_t uct_md_config_read(uct_component_h /*component*/, const char* env_prefix, const char* filename,
                                uct_md_config_t** config_p) try {
  auto config = std::make_unique<uct_md_config>();
  const ucs_status_t status = ucs::Config::read(env_prefix, filename, *config);
  if (status == UCS_OK) *config_p = config.release();
  return status;
} catch (...) {
  return ucs::report_exception("uct_md_config_read");
}

void uct_config_release(void* config) { delete static_cast<uct_md_config*>(config); }

ucs_status_t uct_md_open(uct_component_h component, const char* md_name, const uct_md_config_t* config,
                         uct_md_h* md_p) try {
  if (component->name != md_name) {
    return ucs::fail(UCS_ERR_NO_DEVICE, "uct_md_open: the only memory domain of {0} is '{0}', not '{1}'",
                     component->name, md_name);
  }
  *md_p = new uct_md{component->name, config->settings()};
  (*md_p)->settings.transports = {};  // UCX_TLS is a choice for UCP, which a caller makes from this listing.
  return UCS_OK;
} catch (...) {
  return ucs::report_exception("uct_md_open");
}

void uct_md_close(uct_md_h md) { delete md; }

ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t** resources_p,
                                       unsigned* num_resources_p) try {
  std::vector<uct::Resource> found = uct::list_resources(md->settings);
  std::erase_if(found, [&](const uct::Resource& resource) { return resource.transport != md->transport; });
  *resources_p = new uct_tl_resource_desc_t[found.size()];
  *num_resources_p = static_cast<unsigned>(found.size());
  std::transform(found.begin(), found.end(), *resources_p, [](const uct::Resource& resource) {
    uct_tl_resource_desc_t description{{}, {}, device_type(resource.transport), UINT8_MAX};
    copy_name(description.tl_name, resource.transport);
    copy_name(description.dev_name, resource.device);
    return description;
  });
  return UCS_OK;
} catch (...) {
  return ucs::report_exception("uct_md_query_tl_resources");
}

void uct_release_tl_resource_list(uct_tl_resource_desc_t* resources) { delete[] resources; }
