# A tool calls UCP in libucp.so.0, like any program. Whatever else it uses of the three layers, such as the settings
# or a bare transport, is its own copy from libcore, which shares no state with that library.
TOOL_LIBS = libtools.la libucp.la libcore.la

noinst_LTLIBRARIES += libtools.la
if UNITY_TESTS
nodist_libtools_la_SOURCES = unity/TOOLS.cc
else
libtools_la_SOURCES = $(TOOLS_FILES)
endif
# Nothing in it needs speed, and optimising CLI11 takes longer than all the tools' tests.
libtools_la_CXXFLAGS = $(AM_CXXFLAGS) -O0 -fno-lto
TOOLS_FILES = \
	src/tools/common/arguments.cc \
	src/tools/common/arguments.h \
	src/tools/common/channel.cc \
	src/tools/common/channel.h \
	src/tools/common/error.cc \
	src/tools/common/error.h \
	src/tools/common/handles.cc \
	src/tools/common/handles.h \
	src/tools/common/json.cc \
	src/tools/common/json.h \
	src/tools/common/resolve.h \
	src/tools/common/station.h

include src/tools/info/Makefile.mk
include src/tools/perftest/Makefile.mk
include src/tools/sluice/Makefile.mk
