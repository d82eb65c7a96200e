# The tools use the installed libraries, through the public headers only.

bin_PROGRAMS += ucx_perftest
dist_man_MANS += src/tools/perftest/ucx_perftest.1
ucx_perftest_LDADD = libucp.la libucs.la libformat.la
if UNITY
nodist_ucx_perftest_SOURCES = unity/PERFTEST.cc
else
ucx_perftest_SOURCES = $(PERFTEST_FILES)
endif
ucx_perftest_CXXFLAGS = $(AM_CXXFLAGS)
# Optimising the instrumented code of CLI11 takes longer than all the tool's tests.
if SANITIZER
ucx_perftest_CXXFLAGS += -O0
endif
PERFTEST_FILES = \
	src/tools/perftest/buffer.cc \
	src/tools/perftest/buffer.h \
	src/tools/perftest/channel.cc \
	src/tools/perftest/channel.h \
	src/tools/perftest/error.cc \
	src/tools/perftest/error.h \
	src/tools/perftest/link.cc \
	src/tools/perftest/link.h \
	src/tools/perftest/main.cc \
	src/tools/perftest/messages.cc \
	src/tools/perftest/meter.cc \
	src/tools/perftest/meter.h \
	src/tools/perftest/one_sided.cc \
	src/tools/perftest/options.cc \
	src/tools/perftest/options.h \
	src/tools/perftest/params.h \
	src/tools/perftest/pass.h \
	src/tools/perftest/payload.cc \
	src/tools/perftest/payload.h \
	src/tools/perftest/plan.cc \
	src/tools/perftest/plan.h \
	src/tools/perftest/report.cc \
	src/tools/perftest/report.h \
	src/tools/perftest/session.cc \
	src/tools/perftest/session.h \
	src/tools/perftest/window.h
