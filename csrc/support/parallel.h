/* A loop whose turns are shared among threads. */
#ifndef RD_PARALLEL_H
#define RD_PARALLEL_H

enum { RD_MOST_HANDS = 32 };

/* `hand` is below the number of threads, and no two turns with the same one run at once. */
typedef void rd_turn(void *context, int hand, int index);

/* Run every index below `count`, on the caller's thread and up to `hands` - 1 new ones. If a thread
 * cannot start, the others do its share. */
void rd_parallel(int hands, int count, rd_turn *, void *context);

#endif
