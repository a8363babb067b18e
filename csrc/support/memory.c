#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

typedef union {
    size_t bytes;
    max_align_t alignment;
} header;

/* A large block from calloc costs nothing until it is touched, which keeps setting up quick. */
static void *allocate(rd_memory *memory, size_t bytes, bool cleared) {
    if (bytes > memory->limit)
        return NULL;
    size_t before = atomic_fetch_add_explicit(&memory->used, bytes, memory_order_relaxed);
    header *block = NULL;
    if (before <= memory->limit - bytes)
        block = cleared ? calloc(1, sizeof(header) + bytes) : malloc(sizeof(header) + bytes);
    if (!block) {
        atomic_fetch_sub_explicit(&memory->used, bytes, memory_order_relaxed);
        return NULL;
    }
    block->bytes = bytes;
    return block + 1;
}

void *rd_allocate(rd_memory *memory, size_t bytes) { return allocate(memory, bytes, false); }

void *rd_allocate_zeros(rd_memory *memory, size_t bytes) { return allocate(memory, bytes, true); }

void rd_release(rd_memory *memory, void *block) {
    if (!block)
        return;
    header *start = (header *)block - 1;
    atomic_fetch_sub_explicit(&memory->used, start->bytes, memory_order_relaxed);
    free(start);
}

void *rd_arena_take(rd_arena *arena, size_t count, size_t size, bool cleared) {
    bool fits = count <= SIZE_MAX / 2 / size;
    void **link = fits ? allocate(arena->memory, count * size + 2 * ALIGNMENT, cleared) : NULL;
    if (!link) {
        arena->failed = true;
        return NULL;
    }
    *link = arena->last;
    arena->last = link;
    return (char *)link + ALIGNMENT - (uintptr_t)link % ALIGNMENT;
}

void rd_arena_release(rd_arena *arena) {
    while (arena->last) {
        void **link = arena->last;
        arena->last = *link;
        rd_release(arena->memory, link);
    }
}

bool rd_list_reserve(rd_list *list, rd_memory *memory, size_t more, size_t size) {
    if (list->items && list->count + more <= list->capacity)
        return true;
    size_t capacity = 2 * list->count + more + 64;
    void *items = rd_allocate(memory, capacity * size);
    if (!items)
        return false;
    if (list->items)
        memcpy(items, list->items, list->count * size);
    rd_release(memory, list->items);
    list->items = items;
    list->capacity = capacity;
    return true;
}

bool rd_list_append(rd_list *list, rd_memory *memory, const void *items, size_t count,
                    size_t size) {
    if (count == 0)
        return true;
    if (!rd_list_reserve(list, memory, count, size))
        return false;
    memcpy((char *)list->items + list->count * size, items, count * size);
    list->count += count;
    return true;
}
