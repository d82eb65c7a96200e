bin_PROGRAMS += ucx_info
ucx_info_LDADD = $(TOOL_LIBS)
ucx_info_CPPFLAGS = $(AM_CPPFLAGS) -DSLUICE_CONFIGURED_WITH="\"$$(./config.status --config | tr -d "'\"\\\\")\""
if UNITY_TESTS
nodist_ucx_info_SOURCES = unity/INFO.cc
else
ucx_info_SOURCES = $(INFO_FILES)
endif

dist_man_MANS += src/tools/info/ucx_info.1
INFO_FILES = \
	src/tools/info/host.cc \
	src/tools/info/info.h \
	src/tools/info/main.cc \
	src/tools/info/objects.cc
