/* c = a · b for square matrices, `repeats` times over, since a small one is too quick to time. */
#include <string.h>

#include "clock.h"

/* Rao and Ramana's loop: a dot product for each element, down a column of b. */
void by_elements(const double *a, const double *b, double *c, long n, long repeats)
{
    TIMED;
    while (repeats--)
        for (long i = 0; i < n; i++)
            for (long j = 0; j < n; j++) {
                double sum = 0;
                for (long k = 0; k < n; k++)
                    sum += a[i * n + k] * b[k * n + j];
                c[i * n + j] = sum;
            }
}

/* A row of a tile is four vectors with AVX-512, and two with anything narrower. */
enum { ROWS = 4, COLUMNS = __BIGGEST_ALIGNMENT__ >= 64 ? 32 : __BIGGEST_ALIGNMENT__ / 4, SLAB = 256 };

/* Adds to one tile of c the product of a strip of a and a packed panel of b. Its sums stay in registers. */
static inline void add_tile(const double *a, const double (*panel)[COLUMNS], double *c, long n, long depth)
{
    double sums[ROWS][COLUMNS] = {0};
    for (long k = 0; k < depth; k++)
        #pragma GCC unroll 4
        for (int i = 0; i < ROWS; i++)
            #pragma GCC unroll 4 /* With more, the compiler would put k across the lanes. */
            for (int j = 0; j < COLUMNS; j++)
                sums[i][j] += a[i * n + k] * panel[k][j];
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            c[i * n + j] += sums[i][j];
}

/* The same product, blocked for the registers and the caches. Plain loops add the edges that no tile covers. */
void by_blocks(const double *a, const double *b, double *restrict c, long n, long repeats)
{
    TIMED;
    const long rows = n - n % ROWS, columns = n - n % COLUMNS;
    _Alignas(64) double panel[SLAB][COLUMNS];
    while (repeats--) {
        memset(c, 0, n * n * sizeof(double));
        for (long first = 0; first < n; first += SLAB) {
            const long depth = n - first < SLAB ? n - first : SLAB;
            for (long j = 0; j < columns; j += COLUMNS) {
                for (long k = 0; k < depth; k++)
                    memcpy(panel[k], b + (first + k) * n + j, sizeof *panel);
                for (long i = 0; i < rows; i += ROWS)
                    add_tile(a + i * n + first, panel, c + i * n + j, n, depth);
            }
        }
        for (long i = columns < n ? 0 : rows; i < n; i++)
            for (long k = 0; k < n; k++)
                for (long j = i < rows ? columns : 0; j < n; j++)
                    c[i * n + j] += a[i * n + k] * b[k * n + j];
    }
}
