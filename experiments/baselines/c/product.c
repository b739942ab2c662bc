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

/* The same loops, with the innermost along the rows of b and c, so that it can be vectorised. */
void by_rows(const double *a, const double *b, double *c, long n, long repeats)
{
    TIMED;
    while (repeats--)
        for (long i = 0; i < n; i++) {
            double *restrict row = memset(c + i * n, 0, n * sizeof(double));
            for (long k = 0; k < n; k++)
                for (long j = 0; j < n; j++)
                    row[j] += a[i * n + k] * b[k * n + j];
        }
}
