# The tools, run as a user would run them.
TOOL_TESTS = test/tools/doctor.py test/tools/info.py test/tools/mpi.py test/tools/perftest.py test/tools/run.py \
	test/tools/top.py test/tools/transports.py test/tools/tune.py
TESTS += $(TOOL_TESTS)
dist_check_SCRIPTS += $(TOOL_TESTS)
EXTRA_DIST += test/tools/corrupt.c test/tools/support.py

check_PROGRAMS += test/tools/subject
test_tools_subject_LDFLAGS = $(TEST_LINK_FLAGS)
test_tools_subject_LDADD = libucp.la
EXTRA_DIST += test/tools/subjects.py
