#include "support/decimals.h"

#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* No point midway between two float32 values has more than 113 significant digits. */
    DECIDING_DIGITS = 120,
    LARGEST_EXACT_POWER = 22,
};

static const int64_t EXPONENT_CAP = INT64_C(1) << 40;
static const uint64_t FULL_MANTISSA = UINT64_C(1000000000000000000);

static const double POWERS_OF_TEN[LARGEST_EXACT_POWER + 1] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
};

/* An unsigned number: mantissa * 10^exponent, but for digits past the nineteenth. */
typedef struct {
    uint64_t mantissa;
    int64_t exponent;
    const char *digits, *digits_end; /* as written, with the point */
    int64_t last_digit_exponent;
} Decimal;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static const char *skip_blanks(const char *p) {
    while (*p == ' ' || *p == '\t') p++;
    return p;
}

/* Append a run of digits to the mantissa. Each digit that does not fit raises the exponent. */
static const char *scan_digits(const char *p, Decimal *number) {
    for (; is_digit(*p); p++) {
        if (number->mantissa < FULL_MANTISSA) {
            number->mantissa = 10 * number->mantissa + (uint64_t)(*p - '0');
        } else {
            number->exponent++;
        }
    }
    return p;
}

static const char *scan_exponent(const char *p, int64_t *exponent) {
    *exponent = 0;
    if (*p != 'e' && *p != 'E') return p;
    const bool negative = *++p == '-';
    p += negative || *p == '+';
    if (!is_digit(*p)) return NULL;
    for (; is_digit(*p); p++) {
        if (*exponent < EXPONENT_CAP) *exponent = 10 * *exponent + (*p - '0');
    }
    if (negative) *exponent = -*exponent;
    return p;
}

/* Return the end of the unsigned number at `p`, or NULL if none stands there. */
static const char *scan_decimal(const char *p, Decimal *number) {
    *number = (Decimal){.digits = p};
    p = scan_digits(p, number);
    const int64_t whole_digits = p - number->digits;
    const char *fraction = p + (*p == '.');
    number->digits_end = p = scan_digits(fraction, number);
    const int64_t fraction_digits = p - fraction;
    if (whole_digits + fraction_digits == 0) return NULL;
    p = scan_exponent(p, &number->last_digit_exponent);
    number->last_digit_exponent -= fraction_digits;
    number->exponent += number->last_digit_exponent;
    return p;
}

/* Leave the rounding to strtof. The number is spelled without a point, which the locale could
 * change, and a final 1 stands for any non-zero digits too far down to decide anything else. */
static float round_slowly(const Decimal *number) {
    char text[DECIDING_DIGITS + 32];
    size_t length = 0;
    int64_t exponent = number->last_digit_exponent;
    bool more = false;
    for (const char *p = number->digits; p < number->digits_end; p++) {
        if (*p == '.' || (*p == '0' && length == 0)) continue;
        if (length < DECIDING_DIGITS) {
            text[length++] = *p;
        } else {
            more |= *p != '0';
            exponent++;
        }
    }
    snprintf(text + length, sizeof text - length, "%de%lld", more, (long long)exponent - 1);
    return strtof(text, NULL);
}

/* The estimate is off by at most three float64 roundings and the dropped digits, under 2^-51 in
 * all. Rounding is monotonic, so if both ends of a wider bracket round to one float32, so does the
 * number. That rules out the double rounding of a plain cast. */
static float round_to_float32(const Decimal *number) {
    if (number->mantissa == 0) return 0.0f;
    int64_t exponent = number->exponent;
    if (exponent < -2 * LARGEST_EXACT_POWER || exponent > 18) return round_slowly(number);
    double estimate = (double)number->mantissa;
    if (exponent < -LARGEST_EXACT_POWER) {
        estimate /= POWERS_OF_TEN[LARGEST_EXACT_POWER];
        exponent += LARGEST_EXACT_POWER;
    }
    estimate = exponent < 0 ? estimate / POWERS_OF_TEN[-exponent]
                            : estimate * POWERS_OF_TEN[exponent];
    const float below = (float)(estimate * (1 - 0x1p-49));
    const float above = (float)(estimate * (1 + 0x1p-49));
    return below == above ? below : round_slowly(number);
}

/* Read a number and the separator after it, if any. Return NULL if it is not a finite float32. */
static const char *read_number(const char *p, double *value) {
    static const double SIGNS[2] = {1.0, -1.0};
    const bool negative = *p == '-';
    Decimal number;
    const char *end = scan_decimal(p + (negative | (*p == '+')), &number);
    if (!end) return NULL;
    const float magnitude = round_to_float32(&number);
    if (magnitude > FLT_MAX) return NULL;
    *value = SIGNS[negative] * magnitude;
    p = skip_blanks(end);
    if (*p == ',') return skip_blanks(p + 1);
    return p > end || *p == '\n' || *p == '/' || *p == '\0' ? p : NULL;
}

/* Return the start of the next line, or NULL if this one still holds something. */
static const char *finish_line(const char *p) {
    while (*p == ' ' || *p == '\t' || *p == ',') p++;
    if (p[0] == '/' && p[1] == '/') {
        while (*p && *p != '\n') p++;
    }
    return *p == '\n' ? p + 1 : *p ? NULL : p;
}

size_t rd_read_rows(const char **cursor, size_t rows, size_t columns, double *values) {
    for (size_t row = 0; row < rows; row++) {
        for (const char *next; **cursor && (next = finish_line(*cursor));) *cursor = next;
        const char *p = skip_blanks(*cursor);
        for (size_t column = 0; p && column < columns; column++) p = read_number(p, values++);
        if (!p || !(p = finish_line(p))) return row;
        *cursor = p;
    }
    return rows;
}
