# Fuzzes the native codec under AddressSanitizer and UBSan, without Python.
#
#   make -C fuzz run SECONDS=10        start from a new seed
#   make -C fuzz run SEED=123          replay a failure, which prints its seed
#   make -C fuzz agree                 check that all instruction sets, processors and C++ libraries give one result
SECONDS ?= 10
BUILD := ../build/fuzz
NATIVE := ../brewery/native

SOURCES := $(wildcard *.cpp) $(filter-out module.cpp,$(notdir $(wildcard $(NATIVE)/*.cpp)))
OBJECTS := $(SOURCES:%.cpp=$(BUILD)/%.o)
CHECKS := -O1 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
FLAGS := -std=c++17 -Wall -Wextra -fno-math-errno -fno-trapping-math -ffp-contract=off $(CHECKS)

vpath %.cpp $(NATIVE)

.PHONY: all run agree
all: $(BUILD)/fuzz

run: $(BUILD)/fuzz
	ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1 $< $(SECONDS) $(SEED)

# Arm runs under qemu. Clang with libc++ stands in for Apple's compiler, and without __SSE2__ it takes the scalar path.
agree: $(BUILD)/fuzz
	$(MAKE) BUILD=$(BUILD)/arm CXX=aarch64-linux-gnu-g++ CHECKS='-O3 -static'
	$(MAKE) BUILD=$(BUILD)/clang CXX=clang++ CHECKS='-O2 -stdlib=libc++ -U__SSE2__ -include apple_ints.hpp -Wno-format'
	set -e; for program in $< $(BUILD)/clang/fuzz 'qemu-aarch64-static $(BUILD)/arm/fuzz'; do \
	  $$program 2 1 >&2; $$program digests; \
	done >$(BUILD)/digests
	cat $(BUILD)/digests
	test "$$(cut -d ' ' -f 2- $(BUILD)/digests | sort -u | wc -l)" = 1

$(BUILD)/fuzz: $(OBJECTS)
	$(CXX) $(FLAGS) $^ -o $@

$(BUILD)/%.o: %.cpp Makefile
	@mkdir -p $(BUILD)
	$(CXX) $(FLAGS) -I$(NATIVE) -MMD -c $< -o $@

-include $(OBJECTS:.o=.d)
