/* Rows of decimal numbers, each rounded once to the nearest float32. */
#ifndef RELUDIFF_DECIMALS_H
#define RELUDIFF_DECIMALS_H

#include <stddef.h>

/* Read up to `rows` lines of exactly `columns` numbers into `values`, from `*cursor` on.
 *
 * The text ends with a NUL, and its lines with LF. Commas or blanks part the numbers. Lines with
 * nothing but commas, blanks and a `//` comment are skipped. Reading stops at the start of the
 * first line that holds anything else, or a number too large for float32. Returns how many rows
 * were read, and leaves `*cursor` after them. The locale has no effect. */
size_t rd_read_rows(const char **cursor, size_t rows, size_t columns, double *values);

#endif
