/* Builds one kernel table. The including file names it and describes the registers:
 * VECTOR_BYTES, how many ACCUMULATORS a tile may keep, and how many TILE_VECTORS of rows it spans.
 */
#include <math.h>
#include <string.h>

#include "kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

#define real float
#define integer int32_t
#define TYPED(name) name##32
#include "kernels/block.inc"
#undef real
#undef integer
#undef TYPED

#define real double
#define integer int64_t
#define TYPED(name) name##64
#include "kernels/block.inc"
#undef real
#undef integer
#undef TYPED

#include "kernels/bundles.inc"
#include "kernels/weights.inc"

#define BLOCK_KERNELS(bits)                                                                        \
    {.lanes = VECTOR_BYTES * 8 / bits,                                                             \
     .size = bits / 8,                                                                             \
     .pack = pack##bits,                                                                           \
     .pack_pair = pack_pair##bits,                                                                 \
     .multiply = multiply##bits,                                                                   \
     .multiply_seeds = multiply_seeds##bits,                                                       \
     .scatter = scatter##bits,                                                                     \
     .relax = relax##bits,                                                                         \
     .relax_pair = relax_pair##bits,                                                               \
     .score = score##bits}

const rd_kernels TABLE = {
    .name = TABLE_NAME,
    .block = {BLOCK_KERNELS(32), BLOCK_KERNELS(64)},
    .bundles = {full, sparse, add_magnitudes},
    .apply = apply,
    .apply_transposed = apply_transposed,
    .spread = spread,
    .weigh = weigh,
    .propagate = propagate,
};
