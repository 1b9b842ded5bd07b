/* SPDX-License-Identifier: MIT-0 */
/* The tables that HotSpot exports for debuggers. Even the layout of their entries is exported. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "zero-jvm.h"

static void *libjvm;

static uint64_t exported(const char *table, const char *suffix)
{
    char name[80];

    snprintf(name, sizeof name, "gHotSpotVM%s%s", table, suffix);
    const uint64_t *value = dlsym(libjvm, name);
    if (!value)
        refuse("this JVM is not HotSpot: it does not export %s", name);
    return *value;
}

void *open_tables(JavaVM *vm)
{
    Dl_info library;

    if (!dladdr((*vm)->GetEnv, &library) || !(libjvm = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD)))
        refuse("cannot find the library of this JVM");
    return libjvm;
}

/* `member` is NULL in a table whose entries have one name. */
static const char *find_entry(const char *table, const char *name_column, const char *name, const char *member)
{
    size_t stride = exported(table, "EntryArrayStride"), name_at = exported(table, name_column);
    size_t member_at = member ? exported(table, "EntryFieldNameOffset") : 0;

    for (const char *entry = (char *)exported(table, "s"); AT(char *, entry, name_at); entry += stride) {
        if (!strcmp(AT(char *, entry, name_at), name) && (!member || !strcmp(AT(char *, entry, member_at), member)))
            return entry;
    }
    refuse("this JVM's tables do not have %s%s%s", name, member ? "::" : "", member ? member : "");
}

size_t field_offset(const char *type, const char *field)
{
    const char *entry = find_entry("Struct", "EntryTypeNameOffset", type, field);

    return AT(uint64_t, entry, exported("Struct", "EntryOffsetOffset"));
}

void *static_field(const char *type, const char *field)
{
    const char *entry = find_entry("Struct", "EntryTypeNameOffset", type, field);

    return AT(void *, entry, exported("Struct", "EntryAddressOffset"));
}

int int_constant(const char *name)
{
    const char *entry = find_entry("IntConstant", "EntryNameOffset", name, NULL);

    return AT(int32_t, entry, exported("IntConstant", "EntryValueOffset"));
}

static size_t type_size(const char *type)
{
    const char *entry = find_entry("Type", "EntryTypeNameOffset", type, NULL);

    return AT(uint64_t, entry, exported("Type", "EntrySizeOffset"));
}

void *vm_flag(const char *name)
{
    size_t count = *(size_t *)static_field("JVMFlag", "numFlags"), stride = type_size("JVMFlag");
    size_t name_at = field_offset("JVMFlag", "_name");
    const char *flag = *(char **)static_field("JVMFlag", "flags");

    for (; count--; flag += stride) {
        if (AT(char *, flag, name_at) && !strcmp(AT(char *, flag, name_at), name))
            return AT(void *, flag, field_offset("JVMFlag", "_addr"));
    }
    refuse("this JVM has no flag %s", name);
}
