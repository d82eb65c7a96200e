/* The part of UCT that lists transports and devices; messages go through UCP. Each transport is one component with one
 * memory domain of the same name. Link with libuct. */
#ifndef UCT_H_
#define UCT_H_

#include <stdint.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

/* Sizes of names, with their terminating null. */
#define UCT_COMPONENT_NAME_MAX 16
#define UCT_MD_NAME_MAX 16
#define UCT_TL_NAME_MAX 10
#define UCT_DEVICE_NAME_MAX 32

typedef struct uct_component* uct_component_h;
typedef struct uct_md* uct_md_h;
typedef struct uct_md_config uct_md_config_t;

typedef enum {
  UCT_DEVICE_TYPE_NET,  /* Reaches other hosts. */
  UCT_DEVICE_TYPE_SHM,  /* Reaches other processes of this host. */
  UCT_DEVICE_TYPE_ACC,  /* An accelerator. */
  UCT_DEVICE_TYPE_SELF, /* Reaches the same worker. */
  UCT_DEVICE_TYPE_LAST  /* The number of kinds. */
} uct_device_type_t;

typedef struct uct_md_resource_desc {
  char md_name[UCT_MD_NAME_MAX];
} uct_md_resource_desc_t;

typedef struct uct_tl_resource_desc {
  char tl_name[UCT_TL_NAME_MAX];      /* A value for UCX_TLS. */
  char dev_name[UCT_DEVICE_NAME_MAX]; /* A value for the UCX_*_DEVICES setting of its kind. */
  uct_device_type_t dev_type;
  uint8_t sys_device; /* Always 255, for an unknown place on the system's buses. */
} uct_tl_resource_desc_t;

enum uct_component_attr_field {
  UCT_COMPONENT_ATTR_FIELD_NAME = UCS_BIT(0),
  UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT = UCS_BIT(1),
  UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES = UCS_BIT(2),
  UCT_COMPONENT_ATTR_FIELD_FLAGS = UCS_BIT(3)
};

typedef struct uct_component_attr {
  uint64_t field_mask; /* The fields to fill in, from uct_component_attr_field. */
  char name[UCT_COMPONENT_NAME_MAX];
  unsigned md_resource_count;
  uct_md_resource_desc_t* md_resources; /* The caller's array, with room for md_resource_count entries. */
  uint64_t flags;                       /* Always 0: no optional part of UCT is offered. */
} uct_component_attr_t;

#pragma GCC visibility push(default)

/* Lists the transports that have a device on this host, whatever UCX_TLS says. The handles outlive the list. */
ucs_status_t uct_query_components(uct_component_h** components_p, unsigned* num_components_p);
void uct_release_component_list(uct_component_h* components);
ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t* component_attr);

/* Reads the settings as ucp_config_read does. They may be released once the domain is open. */
ucs_status_t uct_md_config_read(uct_component_h component, const char* env_prefix, const char* filename,
                                uct_md_config_t** config_p);
void uct_config_release(void* config);

ucs_status_t uct_md_open(uct_component_h component, const char* md_name, const uct_md_config_t* config, uct_md_h* md_p);
void uct_md_close(uct_md_h md);

/* Lists the domain's devices that its settings allow. */
ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t** resources_p, unsigned* num_resources_p);
void uct_release_tl_resource_list(uct_tl_resource_desc_t* resources);

#pragma GCC visibility pop

END_C_DECLS

#endif
