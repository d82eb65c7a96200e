# The examples of libsluice. The tests build and run them, and they are not installed.
if LIBSLUICE
EXAMPLES = examples/hello examples/block_store examples/parameter_server
check_PROGRAMS += $(EXAMPLES)
EXAMPLE_LIBS = libsluice.la libucp.la
EXAMPLE_FLAGS = -std=c++20 $(COMMON_FLAGS)

examples_hello_SOURCES = examples/hello.cc
examples_hello_CXXFLAGS = $(EXAMPLE_FLAGS)
examples_hello_LDFLAGS = $(TEST_LINK_FLAGS)
examples_hello_LDADD = $(EXAMPLE_LIBS)

examples_block_store_SOURCES = examples/block_store.cc
examples_block_store_CXXFLAGS = $(EXAMPLE_FLAGS)
examples_block_store_LDFLAGS = $(TEST_LINK_FLAGS)
examples_block_store_LDADD = $(EXAMPLE_LIBS)

examples_parameter_server_SOURCES = examples/parameter_server.cc
examples_parameter_server_CXXFLAGS = $(EXAMPLE_FLAGS)
examples_parameter_server_LDFLAGS = $(TEST_LINK_FLAGS)
examples_parameter_server_LDADD = $(EXAMPLE_LIBS)
endif
