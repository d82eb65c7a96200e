// Listeners and clients by librdmacm.
#pragma once

#include "uct/connector.h"

namespace uct::ib::cm {

std::unique_ptr<Connector> open_connector(Host& host);

}  // namespace uct::ib::cm
