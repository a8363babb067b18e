/* The state that a search's threads share. */
#ifndef RD_SEARCH_H
#define RD_SEARCH_H

#include <pthread.h>

#include "search/dive.h"
#include "search/frontier.h"

typedef struct {
    rd_search *search;
    pthread_t thread;
    rd_diver diver;
    rd_node *origin; /* the box that it is working on, which counts as open until it is replaced */
} rd_worker;

/* The invariant, whenever the lock is free: the tally's settled boxes, the frontier and the
 * workers' origins cover every box that was added. A dive replaces its origin in one step, so a
 * worker that fails or is stopped loses nothing. */
struct rd_search {
    rd_model model;
    rd_memory memory;
    rd_arena arena;
    atomic_bool stop;
    atomic_int waiting; /* workers without a box, those not yet started included */

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_status;
    rd_frontier frontier;
    rd_tally tally;
    rd_worker *workers;
    int threads, started, joined, busy;
    bool has_news, failed;
};

#endif
