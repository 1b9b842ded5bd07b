// SPDX-License-Identifier: GPL-2.0-or-later
/* Writes a byte of a buffer of 13, at the offset that is written to its parameter. */
#include <linux/module.h>
#include <linux/slab.h>

static int write_at(const char *offset, const struct kernel_param *unused)
{
	char *buffer = kmalloc(13, GFP_KERNEL);

	if (!buffer)
		return -ENOMEM;
	WRITE_ONCE(buffer[simple_strtol(offset, NULL, 10)], 1);
	kfree(buffer);
	return 0;
}

module_param_call(write_at, write_at, NULL, NULL, 0200);

MODULE_DESCRIPTION("Overruns a buffer for linger's tests");
MODULE_LICENSE("GPL");
