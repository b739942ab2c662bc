"""Share work among the devices of one process, and among the ranks of an MPI job."""
