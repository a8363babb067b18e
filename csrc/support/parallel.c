#include "support/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "support/rounding.h"

/* Neighbouring turns read the same memory, so a thread takes them in runs: about this many. */
enum { RUNS_PER_HAND = 32 };

typedef struct {
    rd_turn *turn;
    void *context;
    int count, run;
    atomic_int next;
} loop;

typedef struct {
    loop *loop;
    int hand;
    pthread_t thread;
} helper;

static void take_turns(loop *l, int hand) {
    for (int first; (first = atomic_fetch_add(&l->next, l->run)) < l->count;) {
        for (int index = first; index < first + l->run && index < l->count; index++)
            l->turn(l->context, hand, index);
    }
}

static void *help(void *argument) {
    helper *h = argument;
    rd_reset_floating_point();
    take_turns(h->loop, h->hand);
    return NULL;
}

void rd_parallel(int hands, int count, rd_turn *turn, void *context) {
    loop l = {turn, context, count, 1 + count / (hands * RUNS_PER_HAND), 0};
    helper helpers[RD_MOST_HANDS];
    int started = 1;
    for (; started < hands && started < count; started++) {
        helpers[started] = (helper){.loop = &l, .hand = started};
        if (pthread_create(&helpers[started].thread, NULL, help, &helpers[started]) != 0)
            break;
    }
    take_turns(&l, 0);
    while (--started > 0)
        pthread_join(helpers[started].thread, NULL);
}
