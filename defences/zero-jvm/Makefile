# Use it with java -agentpath:$PWD/libzero-jvm.so ...
JAVA_HOME ?= /usr/lib/jvm/java-21-openjdk-amd64

libzero-jvm.so: $(wildcard *.c) zero-jvm.h
	$(CC) -std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -fPIC -shared -fvisibility=hidden -Wl,-z,now \
		-isystem "$(JAVA_HOME)/include" -isystem "$(JAVA_HOME)/include/linux" -o $@ $(filter %.c,$^) -pthread -ldl
