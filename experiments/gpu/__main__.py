"""Print the table of docs/gpu.md: counts for three GPUs, from plans and offline compilers."""

from contextlib import suppress

from experiments.gpu import counts
from experiments.gpu.cards import CARDS, Card
from experiments.gpu.compilers import COMPILERS, Missing

_COMPILED = (
    "The network's kernels: most registers",
    "The network's kernels: spilled bytes",
    "A large product: multiply-adds in its loop",
)


def _column(card: Card) -> dict[str, object]:
    device, compiler = card.stand_in(), COMPILERS[card.compiler]
    step = counts.training_step(device)
    column: dict[str, object] = {
        "Compute units": card.compute_units,
        "A step of 784-256-128-10, batch 128: launches": step.launches,
        "Groups of its first layer, forwards": step.forward_groups,
        "Groups of its first layer's gradient": step.gradient_groups,
        **dict.fromkeys(_COMPILED, "no compiler"),
    }
    with suppress(Missing):
        built = [compiler(source) for source in counts.network_sources(device)]
        share = compiler(counts.product_source(device)).multiply_add_share()
        figures = max(b.registers for b in built), sum(sum(b.spills.values()) for b in built)
        column |= dict(zip(_COMPILED, (*figures, f"{share:.0%}"), strict=True))
    busiest = counts.busiest_item(device)
    column["Sparse × vector with one huge row: the busiest item over the mean"] = f"{busiest:.2f}"
    repeats = {name: counts.repeated(call) for name, call in counts.everyday_calls(device).items()}
    shown = {"Sparse × sparse": "`A @ A.T`", "Sparse network": "A sparse network of 120 layers"}
    for name, label in shown.items():
        column |= {
            f"{label}: waits": repeats[name].waits,
            f"{label}: launches": repeats[name].launches,
        }
    column["A transpose: launches"] = repeats["Transpose"].launches
    column["Swarm fitness, 9-64-1: launches"] = repeats["Swarm fitness"].launches
    allocations = sum(repeat.allocations for repeat in repeats.values())
    return column | {
        f"Allocations in {len(repeats)} kinds of repeated call, results aside": allocations
    }


if __name__ == "__main__":
    columns = [_column(card) for card in CARDS.values()]
    print(f"| Count | {' | '.join(CARDS)} |\n|---|{'---|' * len(CARDS)}")
    for label in columns[0]:
        print(f"| {label} | {' | '.join(str(column[label]) for column in columns)} |")
