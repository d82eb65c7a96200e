bin_PROGRAMS += ucx_perftest
ucx_perftest_LDADD = $(TOOL_LIBS)
if UNITY_TESTS
nodist_ucx_perftest_SOURCES = unity/PERFTEST.cc
else
ucx_perftest_SOURCES = $(PERFTEST_FILES)
endif

dist_man_MANS += src/tools/perftest/ucx_perftest.1
PERFTEST_FILES = \
	src/tools/perftest/buffer.cc \
	src/tools/perftest/buffer.h \
	src/tools/perftest/lane_link.cc \
	src/tools/perftest/lane_link.h \
	src/tools/perftest/link.h \
	src/tools/perftest/main.cc \
	src/tools/perftest/meeting.cc \
	src/tools/perftest/meeting.h \
	src/tools/perftest/meter.cc \
	src/tools/perftest/meter.h \
	src/tools/perftest/one_sided.h \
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
	src/tools/perftest/ucp_accesses.cc \
	src/tools/perftest/ucp_link.cc \
	src/tools/perftest/ucp_link.h \
	src/tools/perftest/ucp_messages.cc \
	src/tools/perftest/window.h
