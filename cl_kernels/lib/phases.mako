## Lets the threads of one launch share a long series of short phases, each of which is cut into parts.
## runtime/phases.py is the host's side of it.
##
## A thread takes its own part of a phase, and then any that nobody has taken. It waits only for parts
## that another is working on, so nothing depends on how many threads the driver runs at once. A long
## wait means that the machine is crowded, and then half of the threads leave.
##
## `board` has BOARD_LINE ints for each part and as many more. They are zero before and after a launch.
## If it is null, each group takes its own part of every phase, and never waits.

<%def name="arguments()">__global int *board, const int parts, const long first_phase, const int phases</%def>

## Runs its body once for each `part` of each `phase`, on some thread, and each phase after the last.
## `threads` are those of the launch that use this board.
<%def name="each(count='phases', threads='get_num_groups(0)')">\
    Progress progress = join(board, parts);
    for (int phase, part; (part = next_part(&progress, ${count}, &phase)) >= 0; finish_part(&progress, part)) {
${caller.body()}
    }
    leave(&progress, ${threads});
</%def>

<%def name="declare()">
#define BOARD_LINE 32   // ints: two cache lines, which some processors fetch together
#define LONG_WAIT 60000  // pauses, which take about a millisecond
#ifdef NATIVE
#define SEEN(p) __atomic_load_n((int *)(size_t)(p), __ATOMIC_ACQUIRE)
#define TELL(p, value) __atomic_store_n((int *)(size_t)(p), value, __ATOMIC_RELEASE)
#define SWAPPED(p, before, after) __sync_bool_compare_and_swap((int *)(size_t)(p), before, after)
#define COUNTED(p) __atomic_add_fetch((int *)(size_t)(p), 1, __ATOMIC_ACQ_REL)
#ifdef __aarch64__
#define PAUSE() for (volatile int i = 0; i < 32; i++)
#else
#define PAUSE() __asm__ volatile("pause")
#endif
#else  // OpenCL C 1.2 alone cannot order memory between groups, so the first does all the work
#define SEEN(p) (*(p))
#define TELL(p, value) (*(p) = (value))
#define SWAPPED(p, before, after) (*(p) == (before) && (*(p) = (after), 1))
#define COUNTED(p) (atomic_inc(p) + 1)
#define PAUSE()
#endif

// For a profile, a kernel may clock its stages. `clocks` is null, or has for each group the ticks and
// the rows of each stage, and after the last stage the ticks of the whole launch.
#if defined(NATIVE) && defined(__aarch64__)
INLINE ulong ticks(void) { ulong now; __asm__ volatile("mrs %0, cntvct_el0" : "=r"(now)); return now; }
#elif defined(NATIVE)
ulong ticks(void) __asm__("llvm.readcyclecounter");  // Clang's own name for it has 128 bits in OpenCL
#else
#define ticks() 0
#endif
#define START_CLOCK(clocks) ((clocks) ? ticks() : 0)
INLINE void stop_clock(__global ulong *clocks, const long stage, const ulong start, const long rows)
{
    if (clocks) {
        clocks[2 * stage] += ticks() - start;
        clocks[2 * stage + 1] += rows;
    }
}

// A part's line counts its phases that are TAKEN and DONE. The last line counts the threads that are
// PRESENT, that are WELCOME if not all are, and that have ENDED.
enum { TAKEN, DONE };
enum { PRESENT, WELCOME, ENDED };
#define ENTRY(part, what) (progress->board + (part) * BOARD_LINE + (what))

// `tried` counts the parts of this `phase` that this thread has asked for.
typedef struct { __global int *board; int parts, phase, tried; } Progress;

INLINE Progress join(__global int *board, const int parts)
{
    if (board)
        COUNTED(board + parts * BOARD_LINE + PRESENT);
#ifndef NATIVE
    if (board && get_group_id(0))
        return (Progress){board, parts, INT_MAX, 0};
#endif
    return (Progress){board, parts, 0, 0};
}

// Returns a part that is now this thread's to do, and sets its phase. Returns -1 if the thread is to end.
INLINE int next_part(Progress *progress, const int phases, int *phase)
{
    const int parts = progress->parts;
    while (progress->phase < phases) {
        const int now = *phase = progress->phase;
        if (!progress->board)
            return parts == 1 ? 0 : get_group_id(0);
        while (progress->tried < parts) {
            const int part = ((uint)get_group_id(0) + progress->tried++) % parts;
            if (SEEN(ENTRY(part, TAKEN)) == now && SWAPPED(ENTRY(part, TAKEN), now, now + 1))
                return part;
        }
        int least = INT_MAX;  // a thread that has fallen behind goes on from there
        for (uint part = 0, waited = 0; part < parts; part++) {
            int done;
            while ((done = SEEN(ENTRY(part, DONE))) <= now) {
                if (++waited == LONG_WAIT)
                    TELL(ENTRY(parts, WELCOME), SEEN(ENTRY(parts, PRESENT)) / 2);
                PAUSE();
            }
            least = MIN(least, done);
        }
        progress->phase = least;
        progress->tried = 0;
        const int welcome = SEEN(ENTRY(parts, WELCOME)), present = welcome ? SEEN(ENTRY(parts, PRESENT)) : 0;
        if (present > welcome && SWAPPED(ENTRY(parts, PRESENT), present, present - 1))
            break;
    }
    return -1;
}

INLINE void finish_part(Progress *progress, const int part)
{
    if (progress->board)
        TELL(ENTRY(part, DONE), progress->phase + 1);
    else
        progress->phase++;
}

INLINE void leave(Progress *progress, const int threads)
{
    if (progress->board && COUNTED(ENTRY(progress->parts, ENDED)) == threads)
        for (int part = 0; part <= progress->parts; part++)
            *ENTRY(part, 0) = *ENTRY(part, 1) = *ENTRY(part, 2) = 0;
}
</%def>
