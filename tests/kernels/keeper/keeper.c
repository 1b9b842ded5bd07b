// SPDX-License-Identifier: GPL-2.0-or-later
/* Keeps what is written to its parameter in a slab, and can then tie the kernel's lists in loops. */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#define OBJECT_SIZE 200

static char kept_in_data[OBJECT_SIZE];
static struct kmem_cache *cache;
static char *live, *freed;

static noinline int keep(const char *text, const struct kernel_param *unused)
{
	live = kmem_cache_alloc(cache, GFP_KERNEL);
	freed = kmem_cache_alloc(cache, GFP_KERNEL);
	memcpy(kept_in_data, text, strlen(text));
	memcpy(live, text, strlen(text));
	memcpy(freed, text, strlen(text));
	kmem_cache_free(cache, freed);
	return 0;
}

/* Nothing else runs until both loops are undone, and the snapshot is taken in between. */
static int corrupt(const char *text, const struct kernel_param *unused)
{
	void **link = (void **)(freed + OBJECT_SIZE / 2 / sizeof(void *) * sizeof(void *));
	struct list_head *first = init_task.tasks.next, *second = first->next;
	void *next = *link;

	local_irq_disable();
	WRITE_ONCE(*link, freed);
	WRITE_ONCE(first->next, first);
	si_meminfo(&(struct sysinfo){});
	WRITE_ONCE(first->next, second);
	WRITE_ONCE(*link, next);
	local_irq_enable();
	return 0;
}

module_param_call(keep, keep, NULL, NULL, 0200);
module_param_call(corrupt, corrupt, NULL, NULL, 0200);

static int __init start(void)
{
	cache = kmem_cache_create("keeper", OBJECT_SIZE, 0, 0, NULL);
	return cache ? kept_in_data[0] : -ENOMEM;
}
module_init(start);

MODULE_DESCRIPTION("Holds a secret for linger's tests");
MODULE_LICENSE("GPL");
