# Use it with gcc -fplugin=./zero_stack.so. Building it needs g++, and the package gcc-N-plugin-dev
# for the compiler CC.
GCC_PLUGIN_FOLDER ?= $(shell $(CC) -print-file-name=plugin)

zero_stack.so: plugin.cc frames.cc alloca.cc zero_stack.h
	$(CXX) -std=gnu++14 -O1 -Wall -Wextra -Werror -fPIC -shared -fno-rtti -fno-exceptions \
		-Wl,--as-needed -isystem '$(GCC_PLUGIN_FOLDER)/include' -o $@ $(filter %.cc,$^)
