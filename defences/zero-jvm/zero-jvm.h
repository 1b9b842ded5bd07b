/* SPDX-License-Identifier: MIT-0 */
/* An agent for HotSpot that zeroes what each collection leaves behind. See docs/jvm.md. */
#ifndef ZERO_JVM_H
#define ZERO_JVM_H

#include <jvmti.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define AT(type, base, offset) (*(type *)((char *)(base) + (offset)))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define GREATEST(a, b) ((a) > (b) ? (a) : (b))

/* agent.c: says why the agent cannot work, and ends the process. */
_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* tables.c: reads HotSpot's description of its own structures. A missing entry ends the process. */
void *open_tables(JavaVM *vm);
size_t field_offset(const char *type, const char *field);
void *static_field(const char *type, const char *field);
int int_constant(const char *name);
void *vm_flag(const char *name);

/*
 * serial.c and g1.c: `before` and `after` run at the start and end of a collection pause. Pairs of
 * those calls may nest.
 */
struct collector {
    void (*prepare)(void *libjvm);
    void (*before)(void);
    void (*after)(void);
};
extern const struct collector serial_collector, g1_collector;

/* objects.c */
struct object_shape {
    size_t header, size;
};
void prepare_objects(void);
/* An array's class and length. Two arrays that agree in both have the same size. */
struct array_identity {
    uint64_t class, length;
};
struct array_identity identity_of(const char *object);
/* The size is 0 if the class alone does not give it. */
struct object_shape shape_of(const char *object);

/* wipe.c. A range is zero once `finish_wiping` has returned. */
void start_wiping_threads(int count);
void wipe(char *start, char *end);
/* Zeroes only the pages that are not zero already, so that untouched pages stay out of RAM. */
void wipe_if_dirty(char *start, char *end);
void finish_wiping(void);

/* uncommit.c: calls `notice` before libjvm gives a range back to the kernel. */
void intercept_uncommit(void *libjvm, void (*notice)(char *start, char *end));

/* timer.c: forces full collections. An interval of 0 means never. */
void start_timer(jvmtiEnv *jvmti, JNIEnv *jni, int64_t idle_ms, int64_t every_ms);
void note_collection(void);

#endif
