/* SPDX-License-Identifier: MIT-0 */
/* Constants that the library and the plugin share. */
#define SHRED_PAGE 4096
#define SHRED_STACK_BYTES 65536
/* A return address is copied this far below itself, past a guard page. Buffer overflows run upwards, away from it. */
#define SHRED_SHADOW_DISTANCE (SHRED_STACK_BYTES + SHRED_PAGE)
