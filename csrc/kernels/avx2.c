/* Kernels for AVX2 with FMA: 16 registers of 32 bytes. */
#define TABLE rd_avx2_kernels
#define TABLE_NAME "avx2"
#define VECTOR_BYTES 32
#define ACCUMULATORS 12
#define TILE_VECTORS 3

#include "kernels/table.inc"
