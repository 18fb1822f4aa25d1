"""Run the benchmarks, and print a Markdown table for each area: python -m benchmarks --help."""

import argparse
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import Case, Timing, cases_of, measure

AREAS = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("[!_]*.py"))
HEADER = """| work | certest | peak MB | peers | ratio |
|---|--:|--:|---|--:|"""


def describe(timing: Timing) -> str:
    """A time, or what stopped it."""
    if timing.failure == "unfinished":
        return f"over {timing.seconds:.3g} s"
    if timing.failure:
        return f"failed ({timing.failure})"
    return f"{timing.seconds * 1e3:.3g} ms" if timing.seconds < 1 else f"{timing.seconds:,.1f} s"


def row(case: Case, ours: Timing, peers: dict[str, Timing]) -> tuple[str, bool]:
    """One line of the table, and whether certest finished and agreed with a peer that did."""
    finished = {name: peer for name, peer in peers.items() if not peer.failure}
    differing = {
        name
        for name, peer in finished.items()
        if not ours.failure and not case.agrees(ours.answer, peer.answer)
    }
    counted = [peer for name, peer in peers.items() if name not in differing]
    fastest = min(counted, key=lambda peer: peer.seconds, default=Timing(np.inf))
    ratio = fastest.seconds / ours.seconds if np.isfinite(fastest.seconds) else np.nan
    cells = [
        case.name,
        describe(ours),
        f"{ours.megabytes:.0f}",
        "; ".join(
            f"{name} {describe(peer)}{' (another answer)' if name in differing else ''}"
            for name, peer in peers.items()
        ),
        ""
        if np.isnan(ratio)
        else f"{'over ' if fastest.failure else ''}{float(f'{ratio:.3g}'):,g}x",
    ]
    sound = not ours.failure and (not finished or len(differing) < len(finished))
    return f"| {' | '.join(cells)} |", sound


def main() -> int:
    """Return 1 if certest failed or disagreed with all peers anywhere."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, help=f"any of {', '.join(AREAS)}")
    parser.add_argument("-k", default="", help="only the cases whose name contains this")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options, all_sound = parser.parse_args(), True
    for area in options.areas:
        print(f"\n### {area.capitalize()}\n\n{HEADER}", flush=True)
        for case in (case for case in cases_of(area) if options.k in case.name):
            peers = (
                {} if options.alone else {name: measure(area, case, name) for name in case.peers}
            )
            line, sound = row(case, measure(area, case, "ours"), peers)
            all_sound &= sound
            print(line, flush=True)
    return int(not all_sound)


if __name__ == "__main__":
    sys.exit(main())
