/* SPDX-License-Identifier: MIT-0 */
/* Forces full collections, since a JVM that allocates nothing never collects. */
#include <time.h>

#include "zero-jvm.h"

static int64_t idle_span_ms, every_span_ms;
static _Atomic int64_t last_collection_ms;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void note_collection(void)
{
    last_collection_ms = now_ms();
}

static int64_t deadline(int64_t since_ms, int64_t span_ms)
{
    return span_ms ? since_ms + span_ms : INT64_MAX;
}

static void JNICALL force_collections(jvmtiEnv *jvmti, JNIEnv *jni __attribute__((unused)),
                                      void *unused __attribute__((unused)))
{
    for (int64_t last_forced_ms = now_ms();;) {
        int64_t when_idle = deadline(last_collection_ms, idle_span_ms);
        int64_t due = LEAST(when_idle, deadline(last_forced_ms, every_span_ms));

        if (now_ms() < due) {
            struct timespec wake = { .tv_sec = due / 1000, .tv_nsec = due % 1000 * 1000000 };

            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        } else if ((*jvmti)->ForceGarbageCollection(jvmti) == JVMTI_ERROR_NONE) {
            last_forced_ms = now_ms();
        } else {
            /* The JVM is shutting down. */
            return;
        }
    }
}

void start_timer(jvmtiEnv *jvmti, JNIEnv *jni, int64_t idle_ms, int64_t every_ms)
{
    jclass class = (*jni)->FindClass(jni, "java/lang/Thread");
    jmethodID construct = class ? (*jni)->GetMethodID(jni, class, "<init>", "(Ljava/lang/String;)V") : NULL;
    jstring name = construct ? (*jni)->NewStringUTF(jni, "zero-jvm timer") : NULL;
    jthread thread = name ? (*jni)->NewObject(jni, class, construct, name) : NULL;

    idle_span_ms = idle_ms;
    every_span_ms = every_ms;
    note_collection();
    if (!thread || (*jvmti)->RunAgentThread(jvmti, thread, force_collections, NULL, JVMTI_THREAD_NORM_PRIORITY))
        refuse("cannot start the thread that forces collections");
}
