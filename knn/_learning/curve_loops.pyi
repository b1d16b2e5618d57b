from knn._runtime.types import Array, Floats, Integers

def locate(
    rows: Floats,
    order: Integers,
    columns: Integers,
    nominal: Array,
    starts: Integers,
    knots: Floats,
    positions: Floats,
    start: int,
    stop: int,
) -> None: ...
def interpolate(
    positions: Floats,
    starts: Integers,
    widths: Integers,
    places: Floats,
    scores: Floats,
    points: Floats,
    start: int,
    stop: int,
) -> None: ...
def eliminate(diagonal: Floats, links: Floats) -> Floats: ...
def smooth(
    slots: Array,
    residuals: Floats,
    counts: Floats,
    links: Floats,
    pivots: Floats,
    effects: Floats,
    fitted: Floats,
) -> float: ...
def advance(
    slots: Array, residuals: Floats, effects: Floats, fitted: Floats, kept: float, step: float
) -> None: ...
