# The tools, run as a user would run them.
TESTS += test/tools/perftest.py
dist_check_SCRIPTS += test/tools/perftest.py
EXTRA_DIST += test/tools/corrupt.c
