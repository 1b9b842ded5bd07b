#!/bin/sh
# Runs in a booted guest, and installs the packages that lie beside it. Each line of `calls` has
# the arguments for one call of dpkg.
set -e
cd "${0%/*}"
export DEBIAN_FRONTEND=noninteractive

# No service starts by itself.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
while read -r arguments; do
    # shellcheck disable=SC2086 # These are several words.
    dpkg --force-confold --force-unsafe-io $arguments </dev/null
done <calls

# busybox stands in only for the commands that no package provides.
for command in /usr/sbin/*; do
    stand_in=/usr/bin/${command##*/}
    [ ! -L "$stand_in" ] || [ "$(readlink "$stand_in")" != busybox ] || rm "$stand_in"
done

rm -r /usr/sbin/policy-rc.d "$PWD"
sync
