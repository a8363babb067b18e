/* Memory that is taken in small pieces and given back all at once, again and again. Fresh pages
 * cost more than the arithmetic on them, so a pool keeps what it gets back. */
#ifndef RD_POOL_H
#define RD_POOL_H

#include <pthread.h>

#include "support/memory.h"

/* Threads may share a pool. `failed` stays set. */
typedef struct {
    pthread_mutex_t lock;
    rd_arena arena;
    struct rd_chunk *spare;
    size_t bytes;
    atomic_bool failed;
} rd_pool;

/* What one thread has taken from a pool. It starts as {pool}. */
typedef struct {
    rd_pool *pool;
    struct rd_chunk *chunks;
    int chunk_count;
    size_t used; /* of the first chunk */
} rd_lease;

void rd_pool_init(rd_pool *, rd_memory *);
void rd_pool_free(rd_pool *);

/* Aligned for any vector, and not cleared. Null if memory has run out. */
void *rd_lease_take(rd_lease *, size_t bytes);

/* Give everything back. The lease can be used again. */
void rd_lease_end(rd_lease *);

/* The same, but without the pool's lock as long as one chunk has been enough. */
static inline void rd_lease_rewind(rd_lease *lease) {
    if (lease->chunk_count > 1)
        rd_lease_end(lease);
    lease->used = 0;
}

#define RD_LEASE(lease, count, type) ((type *)rd_lease_take(lease, (size_t)(count) * sizeof(type)))

#endif
