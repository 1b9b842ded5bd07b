# Use it with LD_PRELOAD=./libzero-heap.so PROGRAM, or name it in /etc/ld.so.preload.
libzero-heap.so: zero-heap.c
	$(CC) -std=gnu11 -O2 -Wall -Wextra -Werror -fPIC -shared -fno-plt -fno-builtin -Wl,-z,now -o $@ $<
