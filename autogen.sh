#!/bin/sh
# Generates ./configure in a checkout.
set -eu
cd "$(dirname "$0")"

missing=
for tool in autoconf:autoreconf automake:automake libtool:libtoolize; do
  command -v "${tool#*:}" >/dev/null || missing="$missing ${tool%:*}"
done
if [ -n "$missing" ]; then
  echo "autogen.sh: these packages are missing:$missing. On Debian and Ubuntu, contrib/setup installs them." >&2
  exit 1
fi

mkdir -p build-aux/m4
autoreconf --install
