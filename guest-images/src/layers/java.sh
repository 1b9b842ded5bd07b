#!/bin/sh
exec /usr/bin/java -agentpath:/usr/lib/libzero-jvm.so "$@"
