// What a ucp_config_t points to.
#pragma once

#include "ucs/config/config.h"

struct ucp_config : ucs::Config {};
