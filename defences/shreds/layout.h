/* SPDX-License-Identifier: MIT-0 */
/* What the library and the plugin agree on. */
#define SHRED_PAGE 4096
#define SHRED_STACK_BYTES 65536
/* A return address has a copy this far below it, past a guard page. An overflow runs the other way. */
#define SHRED_SHADOW_DISTANCE (SHRED_STACK_BYTES + SHRED_PAGE)
