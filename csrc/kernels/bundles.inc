/* The kernels of bundles.h. A slot is PARTS vectors, and a tile keeps TILE slots in registers. */

#define PARTS ((int)(sizeof(rd_slot) / VECTOR_BYTES))
#define TILE (ACCUMULATORS / PARTS < 8 ? ACCUMULATORS / PARTS : 8)
#define PART(slot, v) (((vector64 *)(slot).lane)[v])
#define EACH_PART UNROLL for (int v = 0; v < PARTS; v++)

/* A weight as part v of a slot needs it. */
INLINE vector64 spread_weight(const rd_product product, double weight, const int v) {
    static const _Alignas(64) int64_t kept[RD_LANES] = {-1,        -1,        -1,        -1,
                                                        INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
    vector64 spread = weight - (vector64){0};
    if (product != RD_INTERVAL || 2 * (v + 1) <= PARTS)
        return spread;
    mask64 bits;
    memcpy(&bits, kept + v * RD_LANES / PARTS, sizeof bits);
    return (vector64)((mask64)spread & bits);
}

INLINE void full_tile(const rd_product product, const int width, rd_slot *out, const rd_pin *outs,
                      const rd_strip *strips, int strip_count, const double *weights) {
    vector64 sums[TILE][PARTS];
    const double *rows[TILE];
    UNROLL for (int q = 0; q < width; q++) {
        rows[q] = weights + outs[q].offset;
        EACH_PART sums[q][v] = (vector64){0};
    }
    for (const rd_strip *strip = strips; strip != strips + strip_count; strip++) {
        const rd_slot *in = strip->block;
        for (const rd_pin *pin = strip->pins, *end = pin + strip->count; pin != end; pin++) {
            UNROLL for (int q = 0; q < width; q++) {
                double weight = rows[q][pin->offset];
                EACH_PART sums[q][v] += PART(in[pin->slot], v) * spread_weight(product, weight, v);
            }
        }
    }
    UNROLL for (int q = 0; q < width; q++) { EACH_PART PART(out[outs[q].slot], v) += sums[q][v]; }
}

/* A narrow tile waits for its own sums, so the last two are made about equally wide. */
INLINE void full_tiles(const rd_product product, rd_slot *out, const rd_pin *outs, int left,
                       const rd_strip *strips, int strip_count, const double *weights) {
    while (left > 0) {
        int width = left <= TILE ? left : left < 2 * TILE ? (left + 1) / 2 : TILE;
        UNROLL for (int w = 1; w <= TILE; w++) {
            if (width == w)
                full_tile(product, w, out, outs, strips, strip_count, weights);
        }
        outs += width;
        left -= width;
    }
}

static void full(rd_product product, rd_slot *out, const rd_pin *outs, int count,
                 const rd_strip *strips, int strip_count, const double *weights) {
    if (product == RD_INTERVAL)
        full_tiles(RD_INTERVAL, out, outs, count, strips, strip_count, weights);
    else
        full_tiles(RD_PLAIN, out, outs, count, strips, strip_count, weights);
}

INLINE void sparse_strip(const rd_product product, rd_slot *out, rd_strip strip,
                         const double *weights) {
    for (const rd_pin *pin = strip.pins, *end = pin + strip.count; pin != end; pin++) {
        const rd_slot *from = &strip.block[product == RD_TRANSPOSED ? pin->partner : pin->slot];
        rd_slot *to = &out[product == RD_TRANSPOSED ? pin->slot : pin->partner];
        double weight = weights[pin->offset];
        EACH_PART PART(*to, v) += PART(*from, v) * spread_weight(product, weight, v);
    }
}

static void sparse(rd_product product, rd_slot *out, const rd_strip *strips, int strip_count,
                   const double *weights) {
    for (int s = 0; s < strip_count; s++) {
        if (product == RD_PLAIN)
            sparse_strip(RD_PLAIN, out, strips[s], weights);
        else if (product == RD_INTERVAL)
            sparse_strip(RD_INTERVAL, out, strips[s], weights);
        else
            sparse_strip(RD_TRANSPOSED, out, strips[s], weights);
    }
}

static void add_magnitudes(rd_slot *sums, const rd_slot *z, const rd_slot *y, int count) {
    for (int p = 0; p < count; p++, sums += 3) {
        EACH_PART {
            vector64 of_z = PART(z[p], v), of_y = PART(y[p], v);
            PART(sums[RD_A], v) += absolute64(of_z);
            PART(sums[RD_B], v) += absolute64(of_y);
            PART(sums[RD_DELTA], v) += absolute64(of_y - of_z);
        }
    }
}

#undef EACH_PART
#undef PART
#undef TILE
#undef PARTS
