/* A requantizer with one mistake in it. It prints its result for each of qarith's vectors. */
#include <stdio.h>

#include "vectors.h"

static int32_t high_multiply(int32_t a, int32_t b) {
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

static int32_t rounding_shift(int32_t x, int places) {
    int64_t half = ((int64_t)1 << places) >> 1;
#ifdef FIXED
    return (int32_t)(x < 0 ? -((half - x) >> places) : (x + half) >> places);
#else
    return (int32_t)((x + half) >> places);
#endif
}

static int8_t requantize(int32_t x, int32_t m, int exponent, int32_t offset) {
    int left = exponent > 0 ? exponent : 0;
    int64_t code = (int64_t)rounding_shift(high_multiply(x * (1 << left), m), left - exponent) + offset;
    return (int8_t)(code < -128 ? -128 : code > 127 ? 127 : code);
}

int main(void) {
    for (int i = 0; i < ACC_SIZE; i++) {
        printf("%d\n", requantize(acc[i], multiplier[i], shift[i], zero_point[i]));
    }
    return 0;
}
