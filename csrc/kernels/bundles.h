/* The kernels of the passes on windows, in float64.
 *
 * A bundle is RD_LANES linear functions, or generators, side by side. Its block at a site has one
 * slot for each neuron there. So a vector runs across the bundle, and every weight is a scalar that
 * is read where the network keeps it: nothing is packed, and dead neurons are simply not listed. */
#ifndef RD_BUNDLES_H
#define RD_BUNDLES_H

#include <stdint.h>

enum { RD_LANES = 8 };

typedef struct {
    _Alignas(64) double lane[RD_LANES];
} rd_slot;

/* One end of some products: a slot, and its share of the index of their weights. */
typedef struct {
    uint16_t slot;
    uint16_t partner; /* the slot at the other end, in a sparse product */
    int32_t offset;
} rd_pin;

/* Some slots of a block, to be read. */
typedef struct {
    const rd_slot *block;
    const rd_pin *pins;
    int count;
} rd_strip;

/* An interval product takes each weight's magnitude for the upper half of the lanes. */
typedef enum { RD_PLAIN, RD_INTERVAL, RD_TRANSPOSED } rd_product;

typedef struct {
    /* out[o.slot] += in[i.slot] * weights[o.offset + i.offset], for every o in `outs` and every i
     * in the strips. A slot may be listed twice, on either side. Its own transpose. */
    void (*full)(rd_product, rd_slot *out, const rd_pin *outs, int count, const rd_strip *,
                 int strips, const double *weights);

    /* out[i.partner] += in[i.slot] * weights[i.offset], or transposed with the slots exchanged. */
    void (*sparse)(rd_product, rd_slot *out, const rd_strip *, int strips, const double *weights);

    /* Add |z|, |y| and |y - z| to three slots of `sums` for each of `count` neurons. */
    void (*add_magnitudes)(rd_slot *sums, const rd_slot *z, const rd_slot *y, int count);
} rd_bundle_kernels;

#endif
