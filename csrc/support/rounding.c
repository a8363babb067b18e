#include "support/rounding.h"

#include <fenv.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

void rd_reset_floating_point(void) {
    fesetenv(FE_DFL_ENV);
    /* Not every C library's default environment clears the flush-to-zero bits. */
#if defined(__x86_64__)
    _mm_setcsr(0x1f80);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, xzr");
#endif
}
