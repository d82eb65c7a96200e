TESTS += test/install/libraries.sh test/install/pkg-config.sh test/install/cmake.sh test/install/stock-ucx.sh
EXTRA_DIST += test/install
