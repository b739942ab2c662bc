## What a swarm's kernels work out from a sample's last weighted sums z. swarm/objectives.py is the
## host's side of it. A particle has MEASURES sums over the samples, and `measure` is one of:
##
##   loss     the head's loss
##   errors   1 for a sample that gets a wrong answer
##   f1       for each output, its false positives and then its false negatives
##   outputs  no sum: the outputs themselves are stored, as [particle][output][output_stride]
##
## A cost never falls as a sum grows, so part of the samples gives a lower bound on it.

<%def name="arguments()">\
const real loss_parameter, __global const real *positives, __global real *outputs, const long output_stride\
</%def>

<%def name="declare(head, measure, measures, space)">
#define MEASURES ${measures}
// An odd length, since PoCL 3.0 loses a private array of two floats with an initialiser at a barrier.
#define SUMS_LENGTH (MEASURES | 1)

% if measure in ("errors", "f1"):
// An output's lead: the highest is the answer, and one that stands alone says yes above 0.
#define LEAD(z) ${"(z)" if head.output in ("logistic", "softmax") else "(output_of(z) - R(0.5))"}

// `choice` is the first output with the highest lead, and `margin` how near it is to another answer.
// `spoiled` is infinite if a sum is not finite, and else 0.
typedef struct { vec choice, margin, spoiled; } Answer;

INLINE Answer answer_of(${space} const vec *z, const long stride, const long count)
{
    Answer answer = {(vec)(0), (vec)(INFINITY), (vec)(0)};
    vec top = (vec)(-INFINITY);
    for (long j = 0; j < count; j++) {
        const vec lead = LEAD(z[j * stride]);
        answer.spoiled = magnitude(z[j * stride]) < (real)INFINITY ? answer.spoiled : (vec)(INFINITY);
% if head.labels:
        answer.margin = (lead > top | top - lead < answer.margin) ? magnitude(top - lead) : answer.margin;
        answer.choice = lead > top ? (vec)(j) : answer.choice;
        top = lead > top ? lead : top;
% else:
        answer.margin = magnitude(lead) < answer.margin ? magnitude(lead) : answer.margin;
% endif
    }
    return answer;
}

// 1 if output j says yes, and else 0.
INLINE vec says_yes(const vec z, const Answer answer, const long j)
{
    return ${"answer.choice == (real)j" if head.labels else "LEAD(z) > R(0.0)"} ? (vec)(1) : (vec)(0);
}
% endif

% if measure == "f1":
// One output's part of 1 - F1, as a mean over those outputs whose class occurs. positives[MEASURES / 2] counts them.
INLINE real f1_cost(const real false_positives, const real false_negatives, __global const real *positives, const long j)
{
    const real mistakes = false_positives + false_negatives, hits = MAX(positives[j] - false_negatives, 0);
    return positives[j] > 0 ? mistakes / (2 * hits + mistakes) / positives[MEASURES / 2] : 0;
}
% endif
</%def>

## Adds a vec of samples to `sums`. `z` points at their first output, and the outputs are `stride` apart.
## The C expression `target` may use the output's number j. `hardness` is left high for a sample that is
## likely to add to any particle's cost. `store` is the statement that keeps the output `out`.
<%def name="add_samples(measure, stride, target, store, unrolls=False)">\
% if measure == "outputs":
    const Softmax softmax = softmax_of(z, ${stride}, count);
    const vec hardness = (vec)(0);
    #pragma unroll${"" if unrolls else " 1"}
    for (long j = 0; j < count; j++) {
        const vec out = output(z[j * ${stride}], softmax);
        ${store};
    }
% elif measure == "loss":
    const Softmax softmax = softmax_of(z, ${stride}, count);
    vec hardness = (vec)(0);
    #pragma unroll${"" if unrolls else " 1"}
    for (long j = 0; j < count; j++)
        hardness += loss_of(z[j * ${stride}], softmax, ${target}, count, net->loss_parameter);
    hardness *= weight;
    sums[0] += WIDEN(hardness);
% else:
    const Answer answer = answer_of(z, ${stride}, count);
    vec wrong = (vec)(0);
    for (long j = 0; j < ${"MEASURES / 2" if measure == "f1" else "count"}; j++) {
        const vec excess = says_yes(z[j * ${stride}], answer, j) - ${target};
        wrong = excess != R(0.0) ? weight : wrong;
% if measure == "f1":
        const vec false_positive = (excess > R(0.0) ? weight : (vec)(0)) + answer.spoiled;
        const vec false_negative = excess < R(0.0) ? weight : (vec)(0);
        sums[2 * j] += WIDEN(false_positive);
        sums[2 * j + 1] += WIDEN(false_negative);
% endif
    }
    const vec hardness = wrong > R(0.0) ? (vec)(R(1e30)) : weight / answer.margin;
% if measure == "errors":
    wrong += answer.spoiled;
    sums[0] += WIDEN(wrong);
% endif
% endif
</%def>
