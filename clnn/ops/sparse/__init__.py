"""Operations on compressed sparse matrices in device memory."""
