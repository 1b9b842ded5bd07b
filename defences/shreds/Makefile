# Builds what ./shred-cc uses. It needs g++ and llvm-19-dev.
LLVM_INCLUDES ?= /usr/include
WARNINGS = -Wall -Wextra -Werror

all: libshreds.a shreds.so

libshreds.a: $(patsubst %,%.o,$(basename $(wildcard library/*.c library/*.S)))
	$(AR) rcs $@ $^

library/%.o: library/%.c library/library.h layout.h
	$(CC) -std=gnu11 -D_GNU_SOURCE -O2 -g $(WARNINGS) -fPIC -fvisibility=hidden -c -o $@ $<

library/%.o: library/%.S layout.h
	$(CC) -g -c -o $@ $<

shreds.so: $(patsubst %.cc,%.o,$(wildcard plugin/*.cc))
	$(CXX) -shared -s -o $@ $^

plugin/%.o: plugin/%.cc $(wildcard plugin/*.h) layout.h
	$(CXX) -std=c++17 $(WARNINGS) -DNDEBUG -fPIC -fno-rtti -fno-exceptions \
		-isystem '$(LLVM_INCLUDES)/llvm-19' -isystem '$(LLVM_INCLUDES)/llvm-c-19' -c -o $@ $<
