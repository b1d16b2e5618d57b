from knn._data.labels import Labels
from knn._runtime.types import Array, Floats, Integers
from knn._voting.votes import Ballots

TIE_RULES: dict[str, int]

def tally(
    ballots: Ballots,
    labels: Labels,
    rule: str,
    winners: Integers,
    shares: Floats | None,
    start: int,
    stop: int,
) -> None: ...
def average(
    ballots: Ballots, targets: Floats, rule: str, means: Floats, start: int, stop: int
) -> None: ...
def spread(distances: Floats, counts: Integers, places: Floats) -> None: ...
def mark_ties(distances: Floats, others: Floats, tied: Array) -> None: ...
def invert(distances: Floats, weights: Floats) -> None: ...
