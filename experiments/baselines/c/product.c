/* c += a · b by three loops, the innermost along the rows of b and c. */
void multiply(const double *restrict a, const double *restrict b, double *restrict c, long n)
{
    for (long i = 0; i < n; i++)
        for (long k = 0; k < n; k++)
            for (long j = 0; j < n; j++)
                c[i * n + j] += a[i * n + k] * b[k * n + j];
}
