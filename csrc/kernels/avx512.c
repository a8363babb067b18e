/* Kernels for AVX-512: 32 registers of 64 bytes. */
#define TABLE rd_avx512_kernels
#define TABLE_NAME "avx512"
#define VECTOR_BYTES 64
#define ACCUMULATORS 24
#define TILE_VECTORS 2

#include "kernels/table.inc"
