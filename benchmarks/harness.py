"""Time certest beside its peers, check that their answers agree, and record peak memory.

Each contender runs alone in a fresh process, after an untimed warm-up, and is stopped at its
case's time limit.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

Run = Callable[[Any], Any]
_QUICK_SECONDS = 2.0  # a contender is repeated until it has used this long
_MOST_REPEATS = 7


@dataclass(frozen=True)
class Case:
    """One job, done by certest and by each peer.

    `make(False)` builds the input, and `make(True)` a tiny one for the warm-up. Each contender
    takes the input and returns its answer: a number or an array, compared by `agrees(ours, peer)`.
    A peer that is only run on a share of the job has its time multiplied by `scale[peer]`.
    """

    name: str
    make: Callable[[bool], Any]
    ours: Run
    peers: dict[str, Run] = field(default_factory=dict)
    agrees: Callable[[Any, Any], bool] = lambda ours, peer: bool(np.allclose(ours, peer, 1e-9, 0))
    scale: dict[str, float] = field(default_factory=dict)
    seconds: float = 60.0


@dataclass(frozen=True)
class Timing:
    """The median time of one contender. If it did not finish, `seconds` is a lower bound."""

    seconds: float
    megabytes: float = np.nan
    answer: Any = None
    failure: str = ""


def cases_of(area: str) -> list[Case]:
    """The list CASES of benchmarks/cases/<area>.py."""
    return list(import_module(f"benchmarks.cases.{area}").CASES)


def measure(area: str, case: Case, contender: str) -> Timing:
    """Time "ours" or a peer."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(area, case.name, contender, sender))
    process.start()
    sender.close()
    scale = case.scale.get(contender, 1.0)
    try:
        message = receiver.recv()
        if message == "ready":
            if not receiver.poll(case.seconds):
                return Timing(scale * case.seconds, failure="unfinished")
            receiver.recv()
            message = receiver.recv()
    except EOFError:
        message = Timing(np.inf, failure="crashed")
    finally:
        process.kill()
        process.join()
    return Timing(scale * message.seconds, message.megabytes, message.answer, message.failure)


def _work(area: str, name: str, contender: str, sender: Connection) -> None:
    case = next(case for case in cases_of(area) if case.name == name)
    run = case.ours if contender == "ours" else case.peers[contender]
    times: list[float] = []
    try:
        run(case.make(True))
        while sum(times) < _QUICK_SECONDS and len(times) < _MOST_REPEATS:
            data = case.make(False)  # afresh, so that nothing is cached between repeats
            if not times:
                sender.send("ready")
            started = time.perf_counter()
            answer = run(data)
            times.append(time.perf_counter() - started)
            del data
            if len(times) == 1:
                sender.send("finished")
    except Exception as error:  # a peer's failure is a result
        failed = Timing(np.inf, failure=f"{type(error).__name__}: {error}"[:80])
        sender.send(failed)
        sender.send(failed)
        return
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    sender.send(Timing(float(np.median(times)), megabytes, answer))
