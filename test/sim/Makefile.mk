# A program of its own, since it replaces the allocator and the system calls that the library makes.
check_PROGRAMS += test/sim/simulate
TESTS += test/sim/simulate
SANITIZER_TESTS += $(if $(findstring address,$(SANITIZER_FLAGS)),test/sim/simulate)
SIM_FILES = \
	test/sim/accesses.cc \
	test/sim/datagram_lane.cc \
	test/sim/kernel.cc \
	test/sim/kernel.h \
	test/sim/lane.cc \
	test/sim/lane.h \
	test/sim/main.cc \
	test/sim/messages.cc \
	test/sim/network.cc \
	test/sim/network.h \
	test/sim/payload.cc \
	test/sim/payload.h \
	test/sim/process.cc \
	test/sim/process.h \
	test/sim/run.cc \
	test/sim/run.h \
	test/sim/side.cc \
	test/sim/side.h \
	test/sim/stream_lane.cc \
	test/sim/transport.cc
SIM_CALLS = _ZNSt6chrono3_V212steady_clock3nowEv close epoll_create1 epoll_ctl epoll_wait eventfd eventfd_write \
	getentropy getrusage nanosleep pthread_create pthread_join pthread_sigmask read sched_yield socket \
	timerfd_create timerfd_settime
SIM_WRAP = -Wl,--wrap=
if UNITY_TESTS
nodist_test_sim_simulate_SOURCES = unity/SIM.cc
else
test_sim_simulate_SOURCES = $(SIM_FILES)
endif
test_sim_simulate_CPPFLAGS = $(TEST_CPPFLAGS)
test_sim_simulate_CXXFLAGS = $(TEST_CXXFLAGS)
test_sim_simulate_LDFLAGS = $(TEST_LINK_FLAGS) $(LTO_FLAGS) -O1 $(addprefix $(SIM_WRAP),$(SIM_CALLS))
test_sim_simulate_LDADD = libcore.la
