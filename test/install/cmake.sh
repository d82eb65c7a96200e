#!/bin/bash
# A CMake project finds the installation as "ucx", though it is not where it was configured to be.
# shellcheck source=test/install/common.sh
. "$(dirname "$0")/common.sh"
command -v cmake >/dev/null || skip "cmake is not installed"

cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.16)
project(client C)
find_package(ucx 1.99 QUIET CONFIG PATHS "$lib/cmake" NO_DEFAULT_PATH)
if(ucx_FOUND)
  message(FATAL_ERROR "accepted for an interface that is too new")
endif()
find_package(ucx 1.13 REQUIRED CONFIG PATHS "$lib/cmake" NO_DEFAULT_PATH)
if(NOT UCX_INCLUDE_DIRS STREQUAL "$root/include")
  message(FATAL_ERROR "the headers are not in \${UCX_INCLUDE_DIRS}")
endif()
add_executable(client "$here/client.c")
target_link_libraries(client ucx::ucp ucx::uct ucx::ucs ucx::ucm)
END
CFLAGS=$SANITIZER_FLAGS cmake -S . -B build
cmake --build build
[[ $(ldd build/client) == *"libucp.so.0 => $lib/"* ]] || fail "another libucp is loaded"
build/client
