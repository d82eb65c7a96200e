#!/bin/bash
# A C++ program builds against the installation through pkg-config alone, and libucp has gained no dependency.
# shellcheck source=test/install/common.sh disable=SC2154 # Variables come from "make check".
. "$(dirname "$0")/../install/common.sh"

export PKG_CONFIG_LIBDIR=$lib/pkgconfig
read -ra flags < <(pkg-config --define-variable=prefix="$root" --cflags --libs sluice)
cat >client.cc <<'END'
#include <sluice/group.hpp>
#include <sluice/rpc.hpp>

int main() {
  const auto server = sluice::rpc::Server::start("127.0.0.1:0", {{"ping", [](auto call) { call.reply("pong"); }}}).value();
  return sluice::rpc::Clients::create()->get(server.address())->call("ping").wait().value() != "pong";
}
END
# shellcheck disable=SC2086 # Both variables hold several words.
$CXX $SANITIZER_FLAGS -std=c++20 -Wall -Wextra -Wpedantic -Werror client.cc -o client "${flags[@]}"
./client || fail "the program failed"
ldd client | grep "libsluice.so.0 => $lib/" || fail "another libsluice is loaded: $(ldd client)"
if ldd "$lib/libucp.so.0" | grep -E 'libsluice\.|curl|crypto|hwloc'; then fail "libucp needs a library of libsluice's"; fi
