/* Lets a program take over Sluice's log, and add lines of its own. Link with libucs. */
#ifndef UCS_LOG_DEF_H_
#define UCS_LOG_DEF_H_

#include <stdarg.h>
#include <ucs/config/types.h>
#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum {
  UCS_LOG_FUNC_RC_STOP,    /* The handler consumed the line. */
  UCS_LOG_FUNC_RC_CONTINUE /* Offer it to the next handler, and after the last to the log's file. */
} ucs_log_func_rc_t;

/* Receives a line as a printf format and its arguments. It can run on any thread, Sluice's own included, and must not
 * call into Sluice. Sluice's lines carry no source position: `file` is "sluice", `line` 0 and `function` empty. */
typedef ucs_log_func_rc_t (*ucs_log_func_t)(const char* file, unsigned line, const char* function,
                                            ucs_log_level_t level, const ucs_log_component_config_t* comp_conf,
                                            const char* message, va_list ap);

#pragma GCC visibility push(default)

/* Puts a handler in front of the others, of which there can be 32 in all. Works before any other call. */
void ucs_log_push_handler(ucs_log_func_t handler);

/* Removes the newest handler. A line that another thread is logging may still reach it. */
void ucs_log_pop_handler(void);

/* Logs a line of the program's own component, whatever its level. */
void ucs_log_dispatch(const char* file, unsigned line, const char* function, ucs_log_level_t level,
                      ucs_log_component_config_t* comp_conf, const char* format, ...)
    __attribute__((format(printf, 6, 7)));

#pragma GCC visibility pop

END_C_DECLS

#endif
