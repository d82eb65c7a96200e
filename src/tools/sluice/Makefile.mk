# In its own directory, since .libs/sluice holds the uninstalled modules.
bin_PROGRAMS += src/tools/sluice/sluice
src_tools_sluice_sluice_LDADD = $(TOOL_LIBS)
if UNITY_TESTS
nodist_src_tools_sluice_sluice_SOURCES = unity/COMMAND.cc
else
src_tools_sluice_sluice_SOURCES = $(COMMAND_FILES)
endif

dist_man_MANS += src/tools/sluice/sluice.1 src/tools/sluice/sluice-doctor.1 src/tools/sluice/sluice-run.1
COMMAND_FILES = \
	src/tools/sluice/commands.h \
	src/tools/sluice/doctor.cc \
	src/tools/sluice/main.cc \
	src/tools/sluice/run.cc \
	src/tools/sluice/trial.cc \
	src/tools/sluice/trial.h

include src/tools/sluice/top/Makefile.mk
include src/tools/sluice/tune/Makefile.mk
