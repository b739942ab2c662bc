## What both families of kernels for restricted Boltzmann machines share: the steps that a pass is
## made of, its batches, and how a unit is sampled. rbm/machine.py describes them from the host's side.
##
## A batch has two phases: DATA, its rows of the input, and MODEL, the states of the Gibbs chains.
## A row's `position` is its place in the pass, and in `order` if there is one. It numbers the row's
## stream of random draws. Without `order`, the rows at hand begin at the position `origin`. A pass
## with `shuffle_bits` takes its rows in an order that follows from its key.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="draws" file="/lib/random.mako"/>

<%def name="arguments()">\
__global const real *x, __global const int *columns, __global const long *row_starts,
    __global const int *order, const long origin, const int shuffle_bits,
    const long total, const long batch, const long chains,
    const long inputs, const long units, const int gaussian,
    __global real *state, __global real *velocity, __global real *chain,
    __global real *visible, __global real *hidden, __global const int *flips, __global real *out,
    const real rate, const real momentum, const real decay,
    __global const int *table, const uint key\
</%def>

## `constants` pairs each name of an Action, a Phase or an Outcome with its number.
<%def name="declare(dtype, lanes, constants)">
${types.declare(dtype, lanes)}
${activations.declare(dtype, lanes)}
${draws.declare()}
enum { ${", ".join(f"{name} = {number}" for name, number in constants)} };

typedef struct { int action, first_phase, last_phase, outcome, draw; } Step;

// `shares` is what one row of each phase adds to the update. The phases weigh the same, and a short
// batch takes a step that is short in proportion.
typedef struct { long first, rows[2]; real shares[2]; } Batch;

// With `chains` of 0, there is one for each row of the batch.
INLINE Batch batch_at(const long number, const long batch, const long total, const long chains,
                      const real rate)
{
    const long rows = MIN(batch, total - number * batch), others = chains ? chains : rows;
    const real share = rate / MIN(batch, total);
    const Batch at = {number * batch, {rows, others}, {share, -share * ((real)rows / others)}};
    return at;
}

typedef struct { __global const int *order; long origin; uint total, key; int shuffle_bits; } Source;

INLINE uint scramble_one(uint x)
{
${draws.scramble()}
}

// The shuffle is a Feistel network on two halves of `shuffle_bits`. It permutes a range of up to four
// times the rows, so it is repeated until it lands on one. rbm/steps.py has the same for the host.
INLINE long row_at(const Source source, const long position)
{
    if (!source.shuffle_bits)
        return source.order ? source.order[position] : position - source.origin;
    const uint bits = source.shuffle_bits, mask = (1u << bits) - 1;
    uint row = position;
    do {
        #pragma unroll 1
        for (uint turn = 0; turn < 6; turn++)
            row = (row & mask) << bits | ((row >> bits) + scramble_one((row & mask) ^ scramble_one(turn - source.key))) & mask;
    } while (row >= source.total);
    return row;
}

INLINE uint key_of(const uint key, const Step step)
{
    return key + (uint)step.draw * 0x9e3779b9u;
}

INLINE vec flipped_coin(const vec probability, const uint key, const long position, const uvec unit)
{
    return random_fraction(key, (uint)position, unit) < probability ? (vec)(1) : (vec)(0);
}

// A standard normal draw, by Box and Muller.
INLINE vec noise(const uint key, const long position, const uvec unit)
{
    const vec radius = SQRT(R(-2.0) * log(R(1.0) - random_fraction(key, (uint)position, unit * 2u)));
    return radius * cospi(R(2.0) * random_fraction(key, (uint)position, unit * 2u + 1u));
}

INLINE vec softplus(const vec z)
{
    return (z < R(0.0) ? (vec)(0) : z) + log(R(1.0) + fast_exp(-magnitude(z)));
}

// The pseudo-likelihood of a row, from how much one flipped bit lowers its free energy.
INLINE real pseudo_likelihood(const real gain, const long inputs)
{
    return -(real)inputs * ((gain < 0 ? 0 : gain) + log1p(exp(-fabs(gain))));
}

${sparse.search("count_below", "__global", "int")}
// The first entry of a CSR row that is not left of `column`.
INLINE long entry_from(__global const int *columns, const long first, const long end, const long column)
{
    return first + count_below(columns + first, end - first, column);
}
</%def>
