#!/bin/sh
# The stress, under every checker. Then it prints the counters that show what has happened.
insmod /bin/test_kefence.ko
echo 2 >/proc/sys/vm/nr_hugepages
echo madvise >/sys/kernel/mm/transparent_hugepage/enabled
echo on >/sys/kernel/debug/kcsan
stress 4 8 stacks stacks threads coroutines forks swap huge_pages hugetlb tmpfs ramfs disk \
    kefence kefence pipes unix_sockets ptys tcp tcp
wipe_races
# Swapping all of memory out and in again takes too long under KCSAN.
echo off >/sys/kernel/debug/kcsan
stress 2 2 pressure stacks tmpfs
swapoff /dev/sda

cat /proc/vmstat /proc/lockdep_stats /sys/kernel/debug/kcsan
cd /sys/kernel/mm/kefence || exit
echo "kefence_guarded $(cat guarded)"
