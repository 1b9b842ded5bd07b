# shellcheck shell=sh
# Guest work that is all CPU, and never touches the secret.
work() {
    case $1 in
    prepare) sha256sum /usr/bin/perl /usr/bin/gzip ;;
    perl) perl -e 'for (1 .. 400000) { $h{$_ % 997} .= chr 97 + $_ % 26; $n += /(\d)\1/ }' ;;
    gzip) gzip -9 </usr/bin/perl >/dev/null ;;
    sha256sum) for _ in 1 2 3 4 5 6 7 8; do cat /usr/bin/perl; done | sha256sum >/dev/null ;;
    esac
}
