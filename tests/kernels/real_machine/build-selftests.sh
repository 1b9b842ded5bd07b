#!/bin/bash
# Builds the mm selftests of the source tree $PRISTINE as static programs, in $OUTPUT.
set -euo pipefail

cp -al "$PRISTINE" source
mkdir programs
make -C source -j"$(nproc)" headers
# In Linux 6.12.117, khugepaged.c uses KSFT_SKIP without the header that defines it.
make -C source/tools/testing/selftests/mm -j"$(nproc)" OUTPUT="$PWD/programs" \
    CAN_BUILD_I386=0 EXTRA_CFLAGS="-O1 -static -s -w -DKSFT_SKIP=4"
find programs -maxdepth 1 -type f -executable -exec mv {} "$OUTPUT" \;
