#include "support/pool.h"

#include <sys/mman.h>

enum { ALIGNMENT = 64, CHUNK_BYTES = 256 << 10, LARGE_PAGE = 2 << 20, MOST_GROWTH = 32 << 20 };

typedef struct rd_chunk {
    struct rd_chunk *next;
    size_t size;
    _Alignas(ALIGNMENT) char bytes[];
} chunk;

void rd_pool_init(rd_pool *pool, rd_memory *memory) {
    *pool = (rd_pool){.arena = {.memory = memory}};
    pthread_mutex_init(&pool->lock, NULL);
}

void rd_pool_free(rd_pool *pool) {
    rd_arena_release(&pool->arena);
    pthread_mutex_destroy(&pool->lock);
}

/* The first touch of a large page costs a small part of what its many small pages would. */
static void ask_for_large_pages(char *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)start % LARGE_PAGE;
    if (bytes >= skipped + LARGE_PAGE)
        madvise(start + skipped, (bytes - skipped) / LARGE_PAGE * LARGE_PAGE, MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}

/* Double the pool, up to a point, with spare chunks of at least this size. Sizes are powers of two,
 * so that a large chunk fits many later requests. */
static void grow(rd_pool *pool, size_t bytes) {
    size_t size = CHUNK_BYTES;
    while (size < bytes)
        size *= 2;
    size_t step = sizeof(chunk) + size, count = 1;
    if (size == CHUNK_BYTES)
        count += (pool->bytes < MOST_GROWTH ? pool->bytes : MOST_GROWTH) / step;
    char *start = rd_arena_take(&pool->arena, count, step, false);
    if (!start) {
        pool->failed = true;
        return;
    }
    ask_for_large_pages(start, count * step);
    pool->bytes += count * step;
    while (count-- > 0) {
        chunk *made = (chunk *)(start + count * step);
        made->next = pool->spare;
        made->size = size;
        pool->spare = made;
    }
}

static chunk *unlink_chunk(rd_pool *pool, size_t bytes) {
    chunk **link = &pool->spare;
    while (*link && (*link)->size < bytes)
        link = &(*link)->next;
    chunk *found = *link;
    if (found)
        *link = found->next;
    return found;
}

static chunk *take_chunk(rd_pool *pool, size_t bytes) {
    pthread_mutex_lock(&pool->lock);
    chunk *found = unlink_chunk(pool, bytes);
    if (!found) {
        grow(pool, bytes);
        found = unlink_chunk(pool, bytes);
    }
    pthread_mutex_unlock(&pool->lock);
    return found;
}

void *rd_lease_take(rd_lease *lease, size_t bytes) {
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!lease->chunks || lease->used + bytes > lease->chunks->size) {
        chunk *next = take_chunk(lease->pool, bytes);
        if (!next)
            return NULL;
        next->next = lease->chunks;
        lease->chunks = next;
        lease->chunk_count++;
        lease->used = 0;
    }
    lease->used += bytes;
    return lease->chunks->bytes + lease->used - bytes;
}

void rd_lease_end(rd_lease *lease) {
    if (!lease->chunks)
        return;
    chunk *last = lease->chunks;
    while (last->next)
        last = last->next;
    pthread_mutex_lock(&lease->pool->lock);
    last->next = lease->pool->spare;
    lease->pool->spare = lease->chunks;
    pthread_mutex_unlock(&lease->pool->lock);
    lease->chunks = NULL;
    lease->chunk_count = 0;
}
