dist_man_MANS += src/tools/sluice/top/sluice-top.1
COMMAND_FILES += \
	src/tools/sluice/top/survey.cc \
	src/tools/sluice/top/survey.h \
	src/tools/sluice/top/terminal.cc \
	src/tools/sluice/top/terminal.h \
	src/tools/sluice/top/top.cc \
	src/tools/sluice/top/view.cc \
	src/tools/sluice/top/view.h
