# shellcheck shell=sh
# Guest work that is all CPU. Only what reads /run/tainted, and `in-and-out`, touches the secret.
work() {
    case $1 in
    prepare)
        gcc -O2 -Wall -Werror -o /root/work /root/work.c &&
            gcc -O2 -Wall -Werror -shared -fPIC -o /root/hold.so /root/hold.c &&
            sha256sum /usr/bin/perl /usr/bin/gzip && openssl version
        ;;
    perl) perl -e 'for (1 .. 400000) { $h{$_ % 997} .= chr 97 + $_ % 26; $n += /(\d)\1/ }' ;;
    gzip) gzip -9 </usr/bin/perl >/dev/null ;;
    compile) for _ in 1 2 3; do gcc -O2 -o /root/again /root/work.c || return; done ;;
    sha256sum) for _ in 1 2 3 4 5 6 7 8; do cat /usr/bin/perl; done | sha256sum >/dev/null ;;
    near) (export LD_PRELOAD=/root/hold.so && work "$2") ;;
    in-and-out) /root/work thrash </run/secret ;;
    prepare-taint)
        cat /run/secret /usr/bin/perl | /root/work mix >/run/part &&
            for _ in 1 2 3 4 5 6 7 8; do cat /run/part; done >/run/tainted
        ;;
    tainted) all_tainted "$2" </run/tainted >/dev/null ;;
    *) return 2 ;;
    esac
}

all_tainted() {
    case $1 in
    memcpy) /root/work memcpy ;;
    gzip) head -c 6M | gzip ;;
    aes) cat - /run/tainted | openssl enc -aes-128-cbc -K "$(printf %032d 1)" -iv "$(printf %032d 2)" ;;
    tables) head -c 8M | base64 | tr '[:lower:]' '[:upper:]' | cksum ;;
    sha256) cat - /run/tainted | sha256sum ;;
    *) return 2 ;;
    esac
}

# A pipeline would spread over several CPUs.
[ ! -e /sys/devices/system/cpu/cpu1 ] || taskset -p 1 $$ >/dev/null || exit
work "$@"
