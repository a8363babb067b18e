/* Allocation against a limit, past which a search ends as "out of memory" with its bounds. */
#ifndef RD_MEMORY_H
#define RD_MEMORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    atomic_size_t used;
    size_t limit;
} rd_memory;

void *rd_allocate(rd_memory *, size_t bytes);
void *rd_allocate_zeros(rd_memory *, size_t bytes);
void rd_release(rd_memory *, void *block);

/* Blocks that are released together. `failed` stays set, so one check serves many requests. */
typedef struct {
    rd_memory *memory;
    void *last;
    bool failed;
} rd_arena;

/* Aligned for any vector. */
void *rd_arena_take(rd_arena *, size_t count, size_t size, bool cleared);
void rd_arena_release(rd_arena *);

#define RD_TAKE(arena, count, type)                                                                \
    ((type *)rd_arena_take(arena, (size_t)(count), sizeof(type), false))
#define RD_ZEROS(arena, count, type)                                                               \
    ((type *)rd_arena_take(arena, (size_t)(count), sizeof(type), true))

/* A growing array. */
typedef struct {
    void *items;
    size_t count, capacity;
} rd_list;

bool rd_list_reserve(rd_list *, rd_memory *, size_t more, size_t size);
bool rd_list_append(rd_list *, rd_memory *, const void *items, size_t count, size_t size);

#endif
