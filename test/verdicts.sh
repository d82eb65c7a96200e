# shellcheck shell=bash
# Sourced by test scripts. The last line that a script prints is its reason.

fail() {
  echo "$*"
  exit 1
}

skip() {
  echo "$*"
  exit 77
}
