// SPDX-License-Identifier: GPL-2.0-or-later
/* Copies what is written to its parameter, and frees the copy in one way in each function. */
#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#define SECRET_BYTES 16
#define CASE static __attribute__((noipa)) void

struct record {
	struct rcu_head rcu;
	char *buffer;
	char text[SECRET_BYTES];
};

static const char *secret;
static struct kmem_cache *cache;

/* This copies without a register, which a later call could spill. */
static __attribute__((noipa)) void *filled(void *start, size_t offset, size_t size)
{
	const char *from = secret;
	char *to = start + offset;

	BUG_ON(!start);
	asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
	return start;
}

static void *object(void)
{
	return filled(kzalloc(128, GFP_KERNEL), 0, SECRET_BYTES);
}

/* The next user of the slot overwrites the copy, so no snapshot would find it. */
CASE by_kfree(void)
{
	kfree(object());
	kfree_sensitive(kzalloc(128, GFP_KERNEL));
}

/* The allocator's own pointer overwrites all of this copy. */
CASE under_link(void)
{
	kfree(filled(kmalloc(8, GFP_KERNEL), 0, 8));
}

CASE by_kfree_sensitive(void)
{
	kfree_sensitive(object());
}

CASE by_cache(void)
{
	kmem_cache_free(cache, filled(kmem_cache_zalloc(cache, GFP_KERNEL), 0, SECRET_BYTES));
}

CASE in_bulk(void)
{
	void *objects[] = { object(), kzalloc(64, GFP_KERNEL), object() };

	kfree_bulk(ARRAY_SIZE(objects), objects);
}

CASE by_kfree_rcu(void)
{
	struct record *record = kzalloc(sizeof(*record), GFP_KERNEL);

	filled(record, offsetof(struct record, text), SECRET_BYTES);
	kfree_rcu(record, rcu);
}

static void free_record(struct rcu_head *head)
{
	struct record *record = container_of(head, struct record, rcu);

	kfree(record->buffer);
	kfree(record);
}

CASE by_call_rcu(void)
{
	struct record *record = kzalloc(sizeof(*record), GFP_KERNEL);

	record->buffer = object();
	call_rcu(&record->rcu, free_record);
}

CASE by_vfree(void)
{
	vfree(filled(vzalloc(3 * PAGE_SIZE), 2 * PAGE_SIZE, SECRET_BYTES));
}

CASE by_free_pages(void)
{
	void *pages = (void *)__get_free_pages(GFP_KERNEL | __GFP_ZERO, 1);

	free_pages((unsigned long)filled(pages, PAGE_SIZE, SECRET_BYTES), 1);
}

/* This block is too large for a per-CPU list, and some kernels free it by another function. */
CASE by_large_kfree(void)
{
	kfree(filled(kzalloc(16 * PAGE_SIZE, GFP_KERNEL), 0, SECRET_BYTES));
}

/* The frame is large, so that the copy lies deeper than the rest of the system call goes. */
CASE on_stack(void)
{
	char frame[900];

	filled(frame, 0, SECRET_BYTES);
}

CASE on_interrupt_stack(struct irq_work *unused)
{
	char frame[900];

	filled(frame, 0, SECRET_BYTES);
}

/* The CPU interrupts itself, and so moves from the task's stack to the one for interrupts. */
static void interrupt(void)
{
	static struct irq_work work = IRQ_WORK_INIT_HARD(on_interrupt_stack);

	irq_work_queue(&work);
	irq_work_sync(&work);
}

static int release(const char *text, const struct kernel_param *unused)
{
	secret = text;
	by_kfree();
	under_link();
	by_kfree_sensitive();
	by_cache();
	in_bulk();
	by_kfree_rcu();
	by_call_rcu();
	by_vfree();
	by_free_pages();
	by_large_kfree();
	interrupt();
	on_stack();
	return 0;
}

module_param_call(release, release, NULL, NULL, 0200);

static int __init start(void)
{
	cache = kmem_cache_create("releaser", 200, 0, 0, NULL);
	return cache ? 0 : -ENOMEM;
}
module_init(start);

MODULE_DESCRIPTION("Frees a secret for linger's tests");
MODULE_LICENSE("GPL");
