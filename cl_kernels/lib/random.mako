## Counter-based random numbers: a draw depends on its key, stream and counter alone, and so not on
## which work-item makes it. Two rounds of MurmurHash3's finaliser, which unlike Philox needs no
## wide multiplication and so runs across a CPU's vector lanes.

<%def name="scramble()">\
    x = (x ^ (x >> 16)) * 0x85ebca6bu;
    x = (x ^ (x >> 13)) * 0xc2b2ae35u;
    return x ^ (x >> 16);\
</%def>

<%def name="declare(stream='uint')">
INLINE uvec scramble(uvec x)
{
${scramble()}
}

INLINE uvec random_bits(const uint key, const ${stream} stream, const uvec counter)
{
    // The two halves take different keys, or stream 0 and counter 0 would cancel for every key.
    const uvec of_stream = scramble(stream * 0x9e3779b9u + scramble((uvec)(~key)));
    return scramble(scramble(counter ^ key) ^ of_stream);
}

// Uniform on [0, 1), in steps of 2^-24.
INLINE vec random_fraction(const uint key, const ${stream} stream, const uvec counter)
{
    return TO_VEC(random_bits(key, stream, counter) >> 8) * R(0x1p-24);
}
</%def>
