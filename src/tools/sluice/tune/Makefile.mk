dist_man_MANS += src/tools/sluice/tune/sluice-tune.1
COMMAND_FILES += \
	src/tools/sluice/tune/measure.cc \
	src/tools/sluice/tune/measure.h \
	src/tools/sluice/tune/optimizer.cc \
	src/tools/sluice/tune/optimizer.h \
	src/tools/sluice/tune/record.cc \
	src/tools/sluice/tune/record.h \
	src/tools/sluice/tune/simulate.cc \
	src/tools/sluice/tune/simulate.h \
	src/tools/sluice/tune/tune.cc
