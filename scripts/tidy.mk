# For `make lint`. clang-tidy takes about a second a file, so one that has passed is checked again
# only when it, a header that it includes, or the configuration has changed.

PASSED = $(SOURCES:%.c=build/tidy/%.passed)
INCLUDES := -I. $(shell pkg-config --cflags luajit)

.PHONY: all
all: $(PASSED)

build/tidy/%.passed: %.c .clang-tidy CMakeLists.txt
	mkdir -p $(@D)
	$(CC) $(INCLUDES) -MM -MP -MT $@ -MF $(@:.passed=.d) $<
	clang-tidy -p build --quiet --extra-arg=-fno-caret-diagnostics $<
	touch $@

-include $(PASSED:.passed=.d)
