/* SPDX-License-Identifier: MIT-0 */
/*
 * Reads the options, checks that the JVM is supported, and passes its events to the collector's
 * code.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "zero-jvm.h"

/*
 * HotSpot's tables describe the heap's layout but not the collectors' behaviour, which changes
 * between releases. So only one release is supported.
 */
enum { KNOWN_RELEASE = 21 };
/* More threads than the default gain nothing, because memory bandwidth is the limit. */
enum { DEFAULT_THREADS = 8, MOST_THREADS = 256 };

static const struct collector *collector;
static int64_t idle_ms, every_ms, threads;

void refuse(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("zero-jvm: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    _exit(1);
}

/* Whether `option` is `name`, a positive number and `unit`. */
static bool read_number(const char *option, const char *name, const char *unit, int scale, int64_t *value)
{
    if (strncmp(option, name, strlen(name)) != 0)
        return false;
    const char *number = option + strlen(name);
    size_t digits = strspn(number, "0123456789");
    if (digits > 9 || strcmp(number + digits, unit) != 0 || atol(number) <= 0)
        return false;
    *value = atol(number) * scale;
    return true;
}

static bool read_span(const char *option, const char *name, int64_t *ms)
{
    return read_number(option, name, "ms", 1, ms) || read_number(option, name, "s", 1000, ms);
}

static void read_options(const char *text)
{
    char *copy = strdup(text ? text : ""), *rest = copy;

    if (!copy)
        refuse("out of memory");
    for (const char *option; (option = strsep(&rest, ","));) {
        if (*option && !read_span(option, "idle=", &idle_ms) && !read_span(option, "every=", &every_ms) &&
            !(read_number(option, "threads=", "", 1, &threads) && threads <= MOST_THREADS))
            refuse("cannot read the option `%s`; write them as in idle=500ms,every=60s,threads=2, "
                   "with numbers above 0 and at most %d threads", option, MOST_THREADS);
    }
    free(copy);
}

static const struct collector *known_collector(void)
{
    int release = *(int *)static_field("Abstract_VM_Version", "_vm_major_version");

    if (release != KNOWN_RELEASE)
        refuse("this is HotSpot %d, and only the collectors of HotSpot %d are known", release, KNOWN_RELEASE);
    if (*(bool *)vm_flag("UseSerialGC"))
        return &serial_collector;
    if (*(bool *)vm_flag("UseG1GC"))
        return &g1_collector;
    refuse("this collector is not known; use -XX:+UseG1GC or -XX:+UseSerialGC");
}

static void JNICALL on_init(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread __attribute__((unused)))
{
    jint processors = 1;

    (*jvmti)->GetAvailableProcessors(jvmti, &processors);
    start_wiping_threads((threads ? threads : LEAST(processors, DEFAULT_THREADS)) - 1);
    if (idle_ms || every_ms)
        start_timer(jvmti, jni, idle_ms, every_ms);
}

static void JNICALL on_collection_start(jvmtiEnv *jvmti __attribute__((unused)))
{
    collector->before();
}

static void JNICALL on_collection_finish(jvmtiEnv *jvmti __attribute__((unused)))
{
    collector->after();
    finish_wiping();
    note_collection();
}

static void listen_to(JavaVM *vm)
{
    const jvmtiEvent events[] = {
        JVMTI_EVENT_VM_INIT,
        JVMTI_EVENT_GARBAGE_COLLECTION_START,
        JVMTI_EVENT_GARBAGE_COLLECTION_FINISH,
    };
    const jvmtiCapabilities capabilities = { .can_generate_garbage_collection_events = 1 };
    const jvmtiEventCallbacks callbacks = {
        .VMInit = on_init,
        .GarbageCollectionStart = on_collection_start,
        .GarbageCollectionFinish = on_collection_finish,
    };
    jvmtiEnv *jvmti;
    bool failed = (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) ||
                  (*jvmti)->AddCapabilities(jvmti, &capabilities) ||
                  (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);

    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        failed = failed || (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
    if (failed)
        refuse("this JVM does not tell agents of its collections");
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved __attribute__((unused)))
{
    read_options(options);
    /* The agent may be loaded twice, for example from JAVA_TOOL_OPTIONS and from the command line. */
    if (collector)
        return JNI_OK;

    void *libjvm = open_tables(vm);
    collector = known_collector();
    collector->prepare(libjvm);
    /* Otherwise a full collection leaves dead objects in place wherever few have died. */
    *(uintptr_t *)vm_flag("MarkSweepDeadRatio") = 0;
    listen_to(vm);
    return JNI_OK;
}
