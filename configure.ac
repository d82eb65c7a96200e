AC_PREREQ([2.69])
AC_INIT([Sluice], [0.1], [], [sluice])
AC_CONFIG_SRCDIR([src/ucs/log/log.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

dnl Away from the system's directories, so that an installed UCX is never shadowed by accident.
AC_PREFIX_DEFAULT([/opt/sluice])

dnl The version of UCX whose interface this is. Clients ask pkg-config and CMake for it.
AC_SUBST([UCX_API_VERSION], [1.22.0])

dnl Optimisation is chosen per target below. Whatever the user puts in these comes last, and wins.
: "${CFLAGS=}" "${CXXFLAGS=}"
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
AC_LANG([C++])
AC_SEARCH_LIBS([pthread_create], [pthread])
AC_SEARCH_LIBS([dladdr], [dl])

dnl ---- Options

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AC_ARG_ENABLE([sanitizer],
  [AS_HELP_STRING([--enable-sanitizer=KIND], [build with "address" (ASan and UBSan) or "thread" (TSan)])],
  [], [enable_sanitizer=no])
AC_ARG_ENABLE([valgrind],
  [AS_HELP_STRING([--enable-valgrind], [describe memory pools to Valgrind, at some cost on the data path])],
  [], [enable_valgrind=no])
AC_ARG_ENABLE([lto],
  [AS_HELP_STRING([--disable-lto], [do not optimise at link time (the default with a sanitizer or Valgrind)])])
AC_ARG_ENABLE([unity],
  [AS_HELP_STRING([--enable-unity@<:@=tests@:>@], [compile many files as one, for a quicker full build])],
  [], [enable_unity=no])

AS_CASE([$enable_unity], [no|tests|yes], [],
  [AC_MSG_ERROR([--enable-unity takes "tests" or nothing, not "$enable_unity"])])
AM_CONDITIONAL([UNITY], [test "$enable_unity" = yes])
AM_CONDITIONAL([UNITY_TESTS], [test "$enable_unity" != no])

AS_CASE([$enable_sanitizer],
  [no], [SANITIZER_FLAGS=],
  [address], [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
  [thread], [SANITIZER_FLAGS="-fsanitize=thread"],
  [AC_MSG_ERROR([--enable-sanitizer takes "address" or "thread", not "$enable_sanitizer"])])
AC_SUBST([SANITIZER_FLAGS])
AS_IF([test "$enable_valgrind" = yes],
  [AC_DEFINE([SLUICE_VALGRIND], [1], [Make Valgrind's client requests.])])

dnl ---- Dependencies

dnl SLUICE_TRY(what, flags, source, if-found, if-missing) links a program.
AC_DEFUN([SLUICE_TRY], [
  AC_MSG_CHECKING([for $1])
  saved_CXXFLAGS=$CXXFLAGS
  CXXFLAGS="$2 $CXXFLAGS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM([$3])], [found=yes], [found=no])
  CXXFLAGS=$saved_CXXFLAGS
  AC_MSG_RESULT([$found])
  AS_IF([test $found = yes], [$4], [$5])])

dnl SLUICE_NEED(header, name, Debian package, Fedora package) notes what is missing, to report it all at once.
missing=
AC_DEFUN([SLUICE_NEED], [
  SLUICE_TRY([$1], [-std=c++20], [[
#if !__has_include(<$1>)
#error
#endif]], [], [missing="$missing
  $2: $3 (Debian, Ubuntu), $4 (Fedora, RHEL)"])])

SLUICE_TRY([a C++20 compiler], [-std=c++20], [[#include <span>]], [],
  [AC_MSG_ERROR([$CXX cannot build C++20. Install g++ 12 or clang 14, or later; contrib/setup does so.])])
SLUICE_NEED([fmt/format-inl.h], [{fmt}], [libfmt-dev], [fmt-devel])
SLUICE_NEED([boost/intrusive/list.hpp], [Boost headers], [libboost-dev], [boost-devel])
SLUICE_NEED([tsl/robin_map.h], [robin-map], [robin-map-dev], [robin-map-devel])
SLUICE_NEED([CLI/CLI.hpp], [CLI11], [libcli11-dev], [cli11-devel])
SLUICE_NEED([nlohmann/json.hpp], [nlohmann-json], [nlohmann-json3-dev], [json-devel])
SLUICE_NEED([gtest/gtest.h], [GoogleTest], [libgtest-dev], [gtest-devel])
SLUICE_NEED([gmock/gmock.h], [GoogleMock], [libgmock-dev], [gmock-devel])
AS_IF([test "$enable_valgrind" = yes],
  [SLUICE_NEED([valgrind/memcheck.h], [Valgrind], [valgrind], [valgrind-devel])])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([these packages are missing:$missing
On Debian and Ubuntu, contrib/setup installs them.])])

dnl The verbs module is built if all that it needs is there.
AC_ARG_WITH([verbs], [AS_HELP_STRING([--without-verbs], [do not build the RDMA transports])], [], [with_verbs=check])
have_verbs=no
AS_IF([test "$with_verbs" != no], [SLUICE_TRY([rdma-core and hwloc], [], [[#include <hwloc.h>
#include <rdma/rdma_cma.h>]], [have_verbs=yes])])
verbs_needs="the RDMA transports need these packages:
  libibverbs-dev, librdmacm-dev, libhwloc-dev (Debian, Ubuntu); rdma-core-devel, hwloc-devel (Fedora, RHEL)"
AS_CASE([$with_verbs$have_verbs],
  [yesno], [AC_MSG_ERROR([$verbs_needs])],
  [checkno], [AC_MSG_WARN([leaving out the verbs module: $verbs_needs])])
AM_CONDITIONAL([VERBS], [test "$have_verbs" = yes])

AC_ARG_WITH([libsluice], [AS_HELP_STRING([--without-libsluice], [do not build the C++ library])],
  [], [with_libsluice=check])
have_libsluice=no
AS_IF([test "$with_libsluice" != no], [SLUICE_TRY([libcurl, nlohmann-json, OpenSSL and hwloc], [], [[#include <curl/curl.h>
#include <hwloc.h>
#include <nlohmann/json_fwd.hpp>
#include <openssl/evp.h>]], [have_libsluice=yes])])
libsluice_needs="libsluice needs these packages:
  libcurl4-openssl-dev, nlohmann-json3-dev, libssl-dev, libhwloc-dev (Debian, Ubuntu);
  libcurl-devel, json-devel, openssl-devel, hwloc-devel (Fedora, RHEL)"
AS_CASE([$with_libsluice$have_libsluice],
  [yesno], [AC_MSG_ERROR([$libsluice_needs])],
  [checkno], [AC_MSG_WARN([leaving out the C++ library: $libsluice_needs])])
AM_CONDITIONAL([LIBSLUICE], [test "$have_libsluice" = yes])

dnl ---- Flags

WARNING_FLAGS="-Wall -Wextra"
AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
dnl GCC warns at every fence that its ThreadSanitizer does not model fences. The rings between processes need them.
AS_IF([test "$enable_sanitizer" = thread],
  [SLUICE_TRY([-Wtsan], [-Werror -Wtsan], [], [WARNING_FLAGS="$WARNING_FLAGS -Wno-tsan"])])
AC_SUBST([WARNING_FLAGS])

AS_IF([test "$enable_sanitizer$enable_valgrind" = nono],
  [OPTIMIZE_FLAGS='-O2 -DNDEBUG'; : "${enable_lto=yes}"],
  [OPTIMIZE_FLAGS=-O1])
AC_SUBST([OPTIMIZE_FLAGS])

LTO_FLAGS=
AS_IF([test "$enable_lto" = yes],
  [SLUICE_TRY([link-time optimisation], [-flto=auto], [], [LTO_FLAGS=-flto=auto],
    [AC_MSG_WARN([this toolchain cannot optimise at link time; small messages will be slower])])])
AC_SUBST([LTO_FLAGS])

dnl A sanitizer's run-time belongs to the program, so only then may a library leave symbols undefined.
AM_CONDITIONAL([SANITIZER], [test "$enable_sanitizer" != no])

AC_CONFIG_FILES([
  Makefile
  src/sluice/sluice.pc
  contrib/package/ucx.pc
  contrib/package/ucx-ucs.pc
  contrib/package/ucx-uct.pc
  contrib/package/ucx-config.cmake
  contrib/package/ucx-config-version.cmake])
AC_OUTPUT
