#!/bin/sh
# The stress, under every checker. Then it prints the counters that show what has happened.
insmod /bin/test_kefence.ko
echo 2 >/proc/sys/vm/nr_hugepages
echo madvise >/sys/kernel/mm/transparent_hugepage/enabled
echo on >/sys/kernel/debug/kcsan
stress 6 12 stacks stacks threads coroutines forks swap pressure huge_pages hugetlb tmpfs ramfs disk \
    kefence kefence pipes unix_sockets ptys tcp tcp
wipe_races
swapoff /dev/sda
echo off >/sys/kernel/debug/kcsan

cat /proc/vmstat /proc/lockdep_stats /sys/kernel/debug/kcsan
cd /sys/kernel/mm/kefence || exit
echo "kefence_guarded $(cat guarded)"
