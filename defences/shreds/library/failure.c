/* SPDX-License-Identifier: MIT-0 */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "library.h"

void shreds_fail(const char *format, ...)
{
    char message[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "shreds: %s\n", message);
    /* Reset the handler first, because it would receive the shred's registers. */
    signal(SIGABRT, SIG_DFL);
    abort();
}

/* The plugin's checks call these. */

_Noreturn void shreds_stray_call(void)
{
    shreds_fail("a shred called through a pointer that names no fitting function of its file");
}

_Noreturn void shreds_stray_return(void)
{
    shreds_fail("a return address in a shred was overwritten");
}
