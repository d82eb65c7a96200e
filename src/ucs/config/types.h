/* Types shared by settings, logging and socket addresses. */
#ifndef UCS_CONFIG_TYPES_H
#define UCS_CONFIG_TYPES_H

#include <sys/socket.h>
#include <ucs/sys/compiler_def.h>

/* How much is logged. Each level includes those before it. */
typedef enum {
  UCS_LOG_LEVEL_FATAL,       /* The process cannot go on. */
  UCS_LOG_LEVEL_ERROR,       /* An operation failed. */
  UCS_LOG_LEVEL_WARN,        /* Something is probably wrong. */
  UCS_LOG_LEVEL_DIAG,        /* A fault that was handled or worked around. */
  UCS_LOG_LEVEL_INFO,        /* Choices that the library made. */
  UCS_LOG_LEVEL_DEBUG,       /* Objects being made and destroyed. */
  UCS_LOG_LEVEL_TRACE,       /* Finer steps off the data path. */
  UCS_LOG_LEVEL_TRACE_REQ,   /* Each request. */
  UCS_LOG_LEVEL_TRACE_DATA,  /* Each packet. */
  UCS_LOG_LEVEL_TRACE_ASYNC, /* Background events. */
  UCS_LOG_LEVEL_TRACE_FUNC,  /* Function calls. */
  UCS_LOG_LEVEL_TRACE_POLL,  /* Each poll. */
  UCS_LOG_LEVEL_LAST,        /* The number of levels. */
  UCS_LOG_LEVEL_PRINT        /* Output that is never filtered. */
} ucs_log_level_t;

/* The source of a log message, as a log handler sees it. */
typedef struct ucs_log_component_config {
  ucs_log_level_t log_level; /* The most detailed level that it logs. */
  char name[16];             /* Its name, null-terminated. */
  const char* file_filter;   /* A glob for the source files that may log. */
} ucs_log_component_config_t;

/* The value of a setting that is more than a yes or no. */
typedef enum ucs_ternary_auto_value {
  UCS_NO = 0,      /* Do not use the feature. */
  UCS_YES = 1,     /* Use it, or fail. */
  UCS_TRY = 2,     /* Use it if it is there. */
  UCS_AUTO = 3,    /* Let the library decide. */
  UCS_TERNARY_LAST /* The number of values. */
} ucs_ternary_auto_value_t;

/* The value of a switch that can be left to the library. */
typedef enum ucs_on_off_auto_value {
  UCS_CONFIG_OFF = 0,
  UCS_CONFIG_ON = 1,
  UCS_CONFIG_AUTO = 2,
  UCS_CONFIG_ON_OFF_LAST /* The number of values. */
} ucs_on_off_auto_value_t;

/* What ucp_config_print() writes. */
typedef enum {
  UCS_CONFIG_PRINT_CONFIG = UCS_BIT(0),         /* A line UCX_NAME=value for each setting. */
  UCS_CONFIG_PRINT_HEADER = UCS_BIT(1),         /* The title. */
  UCS_CONFIG_PRINT_DOC = UCS_BIT(2),            /* What each setting means. */
  UCS_CONFIG_PRINT_HIDDEN = UCS_BIT(3),         /* Also the settings that are normally left out. */
  UCS_CONFIG_PRINT_COMMENT_DEFAULT = UCS_BIT(4) /* Settings at their default, as comments. */
} ucs_config_print_flags_t;

/* A borrowed IPv4 or IPv6 socket address. */
typedef struct ucs_sock_addr {
  const struct sockaddr* addr; /* Read during the call only. */
  socklen_t addrlen;           /* Its size in bytes. */
} ucs_sock_addr_t;

#endif
