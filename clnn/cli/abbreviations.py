"""argparse takes any unique start of an option. A new option must not make an old one ambiguous."""

import argparse

# For each command, the options that each release after the first has added.
_ADDED: dict[str, list[set[str]]] = {
    "train": [
        {
            *("--model", "--members", "--drop-unlabelled", "--test-skip-lines", "--sample-weight"),
            *("--quote", "--escape", "--schedule", "--warmup", "--tol", "--scoring", "--objective"),
            *("--connections", "--rewire", "--rewire-fraction", "--rewire-every", "--lazy-updates"),
            *("--quantile", "--huber-delta", "--profile"),
        }
    ],
    "predict": [{"--keep", "--quote", "--escape", "--profile"}],
}


def keep(name: str, command: argparse.ArgumentParser) -> None:
    """Give each abbreviation the meaning that it had in the first release in which it had one."""
    actions, added = command._option_string_actions, _ADDED.get(name, [{"--profile"}])
    options = {option for option in actions if option.startswith("--")}
    for release in range(len(added)):
        earlier = options.difference(*added[release:])
        for option in earlier:
            for short in (option[:end] for end in range(3, len(option))):
                was_unique = sum(other.startswith(short) for other in earlier) == 1
                if was_unique and sum(other.startswith(short) for other in options) > 1:
                    actions.setdefault(short, actions[option])
