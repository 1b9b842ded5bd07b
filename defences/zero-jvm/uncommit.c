/* SPDX-License-Identifier: MIT-0 */
/*
 * HotSpot gives memory back to the kernel by mapping PROT_NONE pages over it, and sends agents no
 * event for that. So this file replaces `mmap` in libjvm's own import table. No other library is
 * affected.
 */
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "zero-jvm.h"

static void (*notify)(char *start, char *end);

static void *notifying_mmap(void *start, size_t size, int protection, int flags, int file, off_t offset)
{
    if (protection == PROT_NONE && flags & MAP_FIXED)
        notify(start, (char *)start + size);
    return mmap(start, size, protection, flags, file, offset);
}

/*
 * Reads an entry of the dynamic section. glibc's loader has already added the library's base to the
 * entries that are addresses.
 */
static uintptr_t dynamic_value(const struct link_map *library, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    }
    return 0;
}

static void **find_mmap_import(const struct link_map *library, Elf64_Sxword table, Elf64_Sxword size)
{
    const Elf64_Rela *imports = (void *)dynamic_value(library, table);
    const Elf64_Sym *symbols = (void *)dynamic_value(library, DT_SYMTAB);
    const char *names = (void *)dynamic_value(library, DT_STRTAB);
    size_t count = dynamic_value(library, size) / sizeof *imports;

    for (size_t i = 0; (uintptr_t)imports > library->l_addr && i < count; i++) {
        const char *name = names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name;

        if (!strcmp(name, "mmap64") || !strcmp(name, "mmap"))
            return (void **)(library->l_addr + imports[i].r_offset);
    }
    return NULL;
}

/* Whether the loader has made the page at `page` read-only. */
static int is_sealed(struct dl_phdr_info *library, size_t size __attribute__((unused)), void *page)
{
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr, end = (uintptr_t)page + getpagesize();

        if (segment->p_type == PT_GNU_RELRO && start < end && end <= start + segment->p_memsz)
            return true;
    }
    return false;
}

static bool replace(void **import)
{
    void *page = (void *)((uintptr_t)import & -(uintptr_t)getpagesize());

    if (!import || mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0)
        return false;
    *import = notifying_mmap;
    if (dl_iterate_phdr(is_sealed, page))
        mprotect(page, getpagesize(), PROT_READ);
    return true;
}

void intercept_uncommit(void *libjvm, void (*notice)(char *start, char *end))
{
    struct link_map *library;

    notify = notice;
    /* A JVM that was built with -fno-plt imports mmap through its ordinary relocations, not the PLT. */
    if (dlinfo(libjvm, RTLD_DI_LINKMAP, &library) != 0 ||
        !(replace(find_mmap_import(library, DT_JMPREL, DT_PLTRELSZ)) ||
          replace(find_mmap_import(library, DT_RELA, DT_RELASZ))))
        refuse("cannot see this JVM's calls to mmap, so a heap that shrinks would not be zeroed; use G1");
}
