# Tests of an installation, which each makes for itself.
INSTALL_TESTS = \
	test/install/cmake.sh \
	test/install/libraries.sh \
	test/install/open-mpi.sh \
	test/install/pkg-config.sh \
	test/install/stock-ucx.sh \
	test/install/tarball.sh
TESTS += $(INSTALL_TESTS)
EXTRA_DIST += $(INSTALL_TESTS) test/install/client.c test/install/common.sh test/install/texts.c
