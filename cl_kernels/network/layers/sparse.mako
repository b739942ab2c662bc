## A layer that stores only some of its weights. layers/sparse.py is the host's side of it.
##
## Output j has the weights from pointers[j] to pointers[j + 1], and `sources` has their inputs. For the
## way back, input k has the entries from back_pointers[k] on: each one's output in `targets`, and its
## weight's number in `places`. These five are offsets in the net's `links`.
<%namespace name="registers" file="/lib/tile_cpu.mako"/>
<%namespace name="scalar" file="/network/units.mako"/>
<%namespace name="products" file="/lib/dots.mako"/>
<%namespace name="matrices" file="/sparse/matrix.mako"/>

## For backprop_cpu: one thread's share of a chunk of samples.
<%def name="cpu()">
<% counts = [n for n in (8, 4, 2, 1) if n * vectors <= 8] %>
${products.declare(lanes)}
${matrices.search("pointers_below", "__global", "int")}

// The panels of samples that are taken abreast, if so many are `left`.
INLINE int abreast_of(const long left) { return ${"".join(f"left >= {n} ? {n} : " for n in counts[:-1])}1; }

// Each sums the `units` that the entries first..end name, times their weights, for `abreast` panels. The
// units' panels are a `jump` apart, and those of the `sums` follow each other.
% for name, weight in (("sum_sources", "weights[e]"), ("sum_targets", "weights[places[e]]")):
INLINE void ${name}(__global vec *restrict sums, const int abreast, __global const real *restrict units, const long jump,
                    __global const int *indices, __global const real *weights, __global const int *places,
                    const long first, const long end)
{
% for count in counts:
    if (abreast == ${count}) {
${registers.declare(count, vectors)}
        #pragma unroll 2
        for (long e = first; e < end; e++) {
            __global const real *unit = units + (long)indices[e] * PANEL;
            const vec weight = (vec)(${weight});
% for r in range(count):
% for v in range(vectors):
            c${r}_${v} += weight * LOAD(unit + ${r} * jump + ${v} * LANES);
% endfor
% endfor
        }
% for r in range(count):
% for v in range(vectors):
        sums[${r * vectors + v}] = c${r}_${v};
% endfor
% endfor
    }
% endfor
}
% endfor

OUTLINE void sparse_forward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l];
    __global const int *pointers = net->links + layer.pointers;
    __global vec *sums = (__global vec *)chunk->spare;
    for (long p = chunk->first_panel, abreast; p < chunk->last_panel; p += abreast) {
        abreast = abreast_of(chunk->last_panel - p);
        for (long j = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out); j < to; j++) {
            sum_sources(sums, abreast, PANEL_OF(acts, layer.inputs, layer.fan_in, p), PADDED(layer.fan_in) * PANEL,
                        net->links + layer.sources, net->state + layer.weights, 0, pointers[j], pointers[j + 1]);
            #pragma unroll 1
            for (long r = 0; r < abreast; r++)
                for (int v = 0; v < VECTORS; v++)
                    ROW_OF(acts, layer.outputs, layer.fan_out, p + r, j)[v] =
                        activate(net, layer, j, POSITIONS(p + r, v), sums[r * VECTORS + v] + net->state[layer.biases + j],
                                 ROW_OF(deltas, layer.outputs, layer.fan_out, p + r, j) + v);
        }
    }
}

OUTLINE void sparse_backward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l], below = net->layers[l - 1];
    __global const int *pointers = net->links + layer.back_pointers;
    __global vec *sums = (__global vec *)chunk->spare;
    for (long p = chunk->first_panel, abreast; p < chunk->last_panel; p += abreast) {
        abreast = abreast_of(chunk->last_panel - p);
        for (long k = FIRST_UNIT(layer.fan_in), to = LAST_UNIT(layer.fan_in); k < to; k++) {
            sum_targets(sums, abreast, PANEL_OF(deltas, layer.outputs, layer.fan_out, p), PADDED(layer.fan_out) * PANEL,
                        net->links + layer.targets, net->state + layer.weights, net->links + layer.places,
                        pointers[k], pointers[k + 1]);
            #pragma unroll 1
            for (long r = 0; r < abreast; r++) {
                __global const vec *a = ROW_OF(acts, layer.inputs, layer.fan_in, p + r, k);
                __global vec *delta = ROW_OF(deltas, layer.inputs, layer.fan_in, p + r, k);
                for (int v = 0; v < VECTORS; v++)
                    delta[v] = sums[r * VECTORS + v] * slope(net, below, k, POSITIONS(p + r, v), a[v], delta + v);
            }
        }
    }
}

#define GRADIENT_VECS 64  // of sums that wait in `spare`, which has room for one more

// A member takes an equal share of the weights, whichever outputs they belong to.
OUTLINE real sparse_gradient(const Net *net, const Chunk *chunk, const int l, const Sink *sink,
                             const uint member, const uint members)
{
    const Layer layer = net->layers[l];
    __global const int *pointers = net->links + layer.pointers, *sources = net->links + layer.sources;
    __global const real *inputs = PANEL_OF(acts, layer.inputs, layer.fan_in, 0);
    __global const real *deltas = PANEL_OF(deltas, layer.outputs, layer.fan_out, 0);
    const long entries = pointers[layer.fan_out], vecs = CEIL_DIV(entries, LANES);
    const long from = vecs * member / members * LANES, to = MIN(vecs * (member + 1) / members * LANES, entries);
    vec penalty = (vec)(0);
    for (long first = from, j = pointers_below(pointers, layer.fan_out, from + 1) - 1; first < to;) {
        const long end = MIN(first + GRADIENT_VECS * LANES, to);
        for (long e = first; e < end;) {
            while (pointers[j + 1] <= e)
                j++;
            const long count = MIN(LANES, MIN(pointers[j + 1], end) - e);
            long offsets[LANES];
% for i in range(lanes):
            offsets[${i}] = (long)sources[e + MIN(${i}, count - 1)] * PANEL;
% endfor
            STORE(dots(deltas + j * PANEL, PADDED(layer.fan_out) * PANEL, inputs, PADDED(layer.fan_in) * PANEL,
                       offsets, CEIL_DIV(chunk->count, PANEL), PANEL), chunk->spare + e - first);
            e += count;
        }
        STORE((vec)(0), chunk->spare + end - first);
        penalty += apply_gradient(net, sink, layer.weights + first, 0, (__global vec *)chunk->spare, 0, 1,
                                  CEIL_DIV(end - first, LANES), 1);
        first = end;
    }
    bias_gradient(net, chunk, layer, sink, member, members);
    return sum_lanes(penalty);
}
</%def>

## For backprop_gemm_gpu. A work-item owns one unit of one sample; in the gradient, one weight or bias.
<%def name="gpu(chunk)">
${matrices.search("pointers_below", "__global", "int")}

// As the first layer, it reads its inputs from a copy with the samples side by side.
__kernel void sparse_gather(${chunk})
{
    const Net net = NET;
    const long k = get_global_id(0) / count, s = get_global_id(0) % count;
    if (k < net.layers[0].fan_in)
        acts[AT(k, s)] = feature(&net, row_at(&net, first + s), k);
}

__kernel SLICEABLE void sparse_forward(${chunk}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_global_id(0) / count, s = get_global_id(0) % count, at = AT(layer.outputs + j, s);
    if (j >= layer.fan_out)
        return;
    real sum = 0;
    for (long e = links[layer.pointers + j], end = links[layer.pointers + j + 1]; e < end; e++)
        sum += state[layer.weights + e] * acts[AT(layer.inputs + links[layer.sources + e], s)];
    acts[at] = activate(&net, layer, j, (uint)(first + s), sum + state[layer.biases + j], deltas + at);
}

__kernel SLICEABLE void sparse_backward(${chunk}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long k = get_global_id(0) / count, s = get_global_id(0) % count, at = AT(layer.inputs + k, s);
    if (k >= layer.fan_in)
        return;
    real sum = 0;
    for (long e = links[layer.back_pointers + k], end = links[layer.back_pointers + k + 1]; e < end; e++)
        sum += state[layer.weights + links[layer.places + e]] * deltas[AT(layer.outputs + links[layer.targets + e], s)];
    deltas[at] = sum * slope(&net, net.layers[l - 1], k, (uint)(first + s), acts[at], deltas + at);
}

// Every sparse layer's gradient in one launch, with the samples cut into `parts` as for dense_gradient.
__kernel SLICEABLE void sparse_gradient(${chunk}, __global real *gradients, const int parts, const long step)
{
    const Net net = NET;
    const Step now = net.steps[step];
    const int part = GROUP_NUMBER % parts;
    long group = GROUP_NUMBER / parts, entries;
    int l = 0;
    for (;; l++) {
        if (net.layers[l].kind != SPARSE)
            continue;
        entries = links[net.layers[l].pointers + net.layers[l].fan_out];
        const long here = CEIL_DIV(entries + net.layers[l].fan_out, GROUP);
        if (group < here)
            break;
        group -= here;
    }
    const Layer layer = net.layers[l];
    const long e = group * GROUP + get_local_id(0);
    real penalty = 0;
    if (e < entries + layer.fan_out) {
        const int is_bias = e >= entries;
        const long j = is_bias ? e - entries : pointers_below(links + layer.pointers, layer.fan_out, e + 1) - 1;
        const long k = is_bias ? 0 : links[layer.sources + e], place = is_bias ? layer.biases + j : layer.weights + e;
        real sum = 0;
        for (long s = count * part / parts, to = count * (part + 1) / parts; s < to; s++)
            sum += deltas[AT(layer.outputs + j, s)] * (is_bias ? 1 : acts[AT(layer.inputs + k, s)]);
        if (gradients)
            gradients[part * size + place] += sum;
        else
            penalty = update_at(&net, now, place, sum);
    }
${scalar.tally_group("penalty * now.share")}
}
</%def>
