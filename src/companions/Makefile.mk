# The libraries that a program built for UCX links beside libucp, which itself needs none of them.

lib_LTLIBRARIES += libucs.la
libucs_la_SOURCES = src/companions/ucs.cc
libucs_la_LIBADD = liblog.la
libucs_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--version-script=$(srcdir)/src/companions/libucs.map
EXTRA_libucs_la_DEPENDENCIES = src/companions/libucs.map
ucs_debugdir = $(includedir)/ucs/debug
ucs_debug_HEADERS = src/ucs/debug/log_def.h

# Link-time optimisation drops all of libcore that the registry of transports does not reach.
lib_LTLIBRARIES += libuct.la
libuct_la_SOURCES = src/companions/uct.cc
libuct_la_LIBADD = libcore.la
libuct_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--version-script=$(srcdir)/src/companions/libuct.map
EXTRA_libuct_la_DEPENDENCIES = src/companions/libuct.map
uct_apidir = $(includedir)/uct/api
uct_api_HEADERS = src/uct/api/uct.h src/uct/api/version.h

lib_LTLIBRARIES += libucm.la
libucm_la_SOURCES = src/companions/ucm.cc
libucm_la_LDFLAGS = $(LIBRARY_LDFLAGS)
ucm_apidir = $(includedir)/ucm/api
ucm_api_HEADERS = src/ucm/api/ucm.h

EXTRA_DIST += src/companions/libucs.map src/companions/libuct.map

# How other builds find the libraries, under the names that UCX installs.
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = contrib/package/ucx.pc contrib/package/ucx-ucs.pc contrib/package/ucx-uct.pc
cmakedir = $(libdir)/cmake/ucx
cmake_DATA = contrib/package/ucx-config.cmake contrib/package/ucx-config-version.cmake
