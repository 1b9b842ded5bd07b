#!/bin/sh
# Runs each command in /bin/commands, from the same state as far as it can.
if [ -e /proc/sys/vm/secure_dealloc_deadline_ms ]; then
    echo 100 >/proc/sys/vm/secure_dealloc_deadline_ms
fi
mount -t tmpfs shm /dev/shm
cd /tmp || exit
while read -r command; do
    # Older selftests leave it to their runner to provide huge pages.
    case $command in
    hugetlb*madv_* | hugetlb_fault*) huge_pages=1 ;;
    huge* | map_hugetlb* | *\ hugetlb* | cow* | gup_longterm* | uffd-unit* | pagemap*) huge_pages=140 ;;
    *) huge_pages=0 ;;
    esac
    if [ -e /proc/sys/vm/nr_hugepages ]; then
        echo $huge_pages >/proc/sys/vm/nr_hugepages
    fi
    echo "running the selftest $command"
    status=0
    # shellcheck disable=SC2086 # The command has arguments.
    timeout -s KILL 1800 /bin/$command </dev/null >/output 2>&1 || status=$?
    cat /output
    printf '\nthe selftest ended with status %s\n' $status
done </bin/commands
cat /proc/vmstat
