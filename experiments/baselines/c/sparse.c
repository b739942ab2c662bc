/* Sparse matrices in CSR, on one core. */
#include <string.h>

#include "clock.h"

/* A counting sort by column. `t_pointers` has columns + 2 zeros, of which the last is spare. */
void transpose(long rows, long columns, const int *pointers, const int *indices, const float *values,
               int *restrict t_pointers, int *restrict t_indices, float *restrict t_values)
{
    TIMED;
    for (long e = 0; e < pointers[rows]; e++)
        t_pointers[indices[e] + 2]++;
    for (long j = 2; j < columns + 2; j++)
        t_pointers[j] += t_pointers[j - 1];
    for (long i = 0; i < rows; i++)
        for (long e = pointers[i]; e < pointers[i + 1]; e++) {
            const int place = t_pointers[indices[e] + 1]++;
            t_indices[place] = i;
            t_values[place] = values[e];
        }
}

/* A gap after every 4 KiB keeps columns that are a power of two apart out of one cache set. */
#define PLACE(j) ((j) + ((j) >> 10 << 4))

/* z = clip(y · w + bias, 0, cap) by Gustavson's method, for a negative bias. z has room for every
 * element of the rows of y that are not empty. */
void layer(long rows, long width, const long *y_pointers, const int *y_indices, const float *y_values,
           const int *pointers, const int *indices, const float *values, double bias, double cap,
           long *restrict z_pointers, int *restrict z_indices, float *restrict z_values)
{
    TIMED;
    float sums[PLACE(width)];
    long count = z_pointers[0] = 0;
    for (long i = 0; i < rows; z_pointers[++i] = count) {
        if (y_pointers[i] == y_pointers[i + 1])
            continue;
        memset(sums, 0, sizeof sums);
        for (long e = y_pointers[i]; e < y_pointers[i + 1]; e++)
            for (long k = y_indices[e], f = pointers[k]; f < pointers[k + 1]; f++)
                sums[PLACE(indices[f])] += y_values[e] * values[f];
        for (long j = 0; j < width; j++) {
            const float z = sums[PLACE(j)] + (float)bias;
            z_indices[count] = j;
            z_values[count] = z < (float)cap ? z : (float)cap;
            count += z > 0;
        }
    }
}
