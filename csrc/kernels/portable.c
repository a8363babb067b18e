/* Kernels for any processor. Compilers turn the 16-byte vectors into NEON or SSE2. */
#define TABLE rd_portable_kernels
#define TABLE_NAME "portable"
#define VECTOR_BYTES 16
#define ACCUMULATORS 12
#define TILE_VECTORS 3

#include "kernels/table.inc"
