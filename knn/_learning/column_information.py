"""The mutual information of each column of a table with y."""

import numpy as np

from knn._data.schema import Schema
from knn._learning.information import Variable, information
from knn._runtime.threads import run
from knn._runtime.types import Array, Floats


def information_weights(
    schema: Schema, rows: Floats, y: Array, discrete: bool, n_jobs: int | None
) -> Floats:
    """Each column's mutual information, or all 1 if none has more than chance would give."""
    estimates, chance = column_information(schema, rows, y, discrete, n_jobs)
    return estimates if (estimates > chance).any() else np.ones(schema.width)


def column_information(
    schema: Schema, rows: Floats, y: Array, discrete: bool, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Each column's information, and the most that chance would give, averaged over y's columns."""
    schema.check(rows, "X", allow_missing=True)
    targets = [Variable.of(column, discrete) for column in y.reshape(len(y), -1).T]
    positions, kinds = schema.positions, schema.kinds
    results = np.zeros((schema.width, 2))
    threads = n_jobs if len(positions) == 1 else 1

    def measure_columns(start: int, stop: int) -> None:
        for i in range(start, stop):
            counted = kinds is not None and kinds[i] != "numeric"
            each = [_with_missing(rows[:, i], counted, target, threads) for target in targets]
            results[positions[i]] = np.mean(each, axis=0)

    # NumPy holds the GIL on short columns, so threads would only take turns.
    cost = 100 * len(rows) * len(targets) if len(rows) > 2000 else 0
    run(measure_columns, len(positions), cost, n_jobs)
    return results[:, 0].copy(), results[:, 1]


def _with_missing(cells: Array, counted: bool, target: Variable, n_jobs: int | None) -> Floats:
    """By the chain rule: what being missing tells, plus what the known cells do."""
    known = ~np.isnan(cells)
    if counted:
        cells = np.unique(cells, return_inverse=True)[1]
    if known.all():
        return information(Variable.of(cells, counted), target, n_jobs)
    x, y = Variable.of(cells[known], counted), Variable.of(target.values[known], target.discrete)
    presence = information(Variable.of(known, True), target, n_jobs)
    return presence + known.mean() * information(x, y, n_jobs)
