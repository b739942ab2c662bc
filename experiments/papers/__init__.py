"""The five papers' experiments. plots/README.md says what each claims and what was found."""

from experiments.papers import kharbanda, krpan, mofrad, rao, transpose

SWEEPS = {
    sweep.name: sweep
    for paper in (krpan, kharbanda, rao, mofrad, transpose)
    for sweep in paper.SWEEPS
}
