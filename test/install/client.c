/* Uses the companion libraries as Mercury and Open MPI do, and prints each device as "transport/device kind". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>
#include <uct/api/uct.h>

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  printf("line %d: %s does not hold\n", line, condition);
  exit(1);
}

static char heard[2048];
static ucs_log_func_rc_t verdict = UCS_LOG_FUNC_RC_STOP;

static ucs_log_func_rc_t record(const char* file, unsigned line, const char* function, ucs_log_level_t level,
                                const ucs_log_component_config_t* component, const char* format, va_list args) {
  int used = snprintf(heard, sizeof(heard), "%s:%u:%s:%s:%d:", file, line, function, component->name, (int)level);
  vsnprintf(heard + used, sizeof(heard) - used, format, args);
  return verdict;
}

__attribute__((constructor)) static void push_early(void) { ucs_log_push_handler(record); }

static void list_domain(uct_component_h component, const char* name) {
  uct_md_config_t* config;
  uct_md_h domain;
  CHECK(uct_md_config_read(component, NULL, NULL, &config) == UCS_OK);
  CHECK(uct_md_open(component, "absent", config, &domain) == UCS_ERR_NO_DEVICE);
  CHECK(strstr(heard, "'absent'") != NULL);
  CHECK(uct_md_open(component, name, config, &domain) == UCS_OK);
  uct_config_release(config);

  static const char* const kinds[] = {
      [UCT_DEVICE_TYPE_NET] = "net", [UCT_DEVICE_TYPE_SHM] = "shm", [UCT_DEVICE_TYPE_SELF] = "self"};
  uct_tl_resource_desc_t* devices;
  unsigned count;
  CHECK(uct_md_query_tl_resources(domain, &devices, &count) == UCS_OK);
  for (unsigned i = 0; i < count; ++i) {
    CHECK(strcmp(devices[i].tl_name, name) == 0 && devices[i].sys_device == 255);
    printf("%s/%s %s\n", devices[i].tl_name, devices[i].dev_name, kinds[devices[i].dev_type]);
  }
  uct_release_tl_resource_list(devices);
  uct_md_close(domain);
}

static void list_transports(void) {
  uct_component_h* components;
  unsigned count;
  CHECK(uct_query_components(&components, &count) == UCS_OK);
  for (unsigned i = 0; i < count; ++i) {
    uct_component_attr_t attr = {.field_mask =
                                     UCT_COMPONENT_ATTR_FIELD_NAME | UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    CHECK(uct_component_query(components[i], &attr) == UCS_OK && attr.md_resource_count == 1);
    uct_md_resource_desc_t domain;
    attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources = &domain;
    CHECK(uct_component_query(components[i], &attr) == UCS_OK && strcmp(attr.name, domain.md_name) == 0);
    list_domain(components[i], domain.md_name);
  }
  uct_release_component_list(components);
}

static void use_log_handlers(void) {
  ucp_config_t* config;
  CHECK(ucp_config_read(NULL, NULL, &config) == UCS_OK);
  CHECK(ucp_config_modify(config, "TLS", "100%s") == UCS_ERR_INVALID_PARAM);
  CHECK(strstr(heard, "sluice:0::sluice:1:invalid value '100%s'") == heard);

  ucs_log_component_config_t own = {UCS_LOG_LEVEL_WARN, "client", "*"};
  verdict = UCS_LOG_FUNC_RC_CONTINUE;
  ucs_log_push_handler(record);
  ucs_log_dispatch("f.c", 7, "g", UCS_LOG_LEVEL_WARN, &own, "passed %s %d", "on", 2);
  CHECK(strcmp(heard, "f.c:7:g:client:2:passed on 2") == 0);

  for (int i = 0; i < 3; ++i) ucs_log_pop_handler(); /* Once too often, which does no harm. */
  CHECK(ucp_config_modify(config, "TLS", "unhandled") == UCS_ERR_INVALID_PARAM);
  CHECK(strstr(heard, "unhandled") == NULL);
  ucp_config_release(config);
}

int main(void) {
  CHECK(strcmp(ucs_status_string(UCS_ERR_CANCELED), "Request canceled") == 0);
  CHECK(strcmp(ucs_thread_mode_names[UCS_THREAD_MODE_MULTI], "multi") == 0);
  CHECK(strcmp(ucs_memory_type_names[UCS_MEMORY_TYPE_HOST], "host") == 0);

  /* Open MPI warns of data corruption unless these succeed. */
  CHECK(ucm_test_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
  ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
  ucm_vm_munmap(heard, sizeof(heard));
  CHECK(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);

  list_transports();
  use_log_handlers();
  return 0;
}
