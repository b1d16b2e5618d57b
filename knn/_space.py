"""The one way from what a caller passes to the numeric rows that an index searches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from knn._cells import has_columns, naming_columns
from knn._features import Features
from knn._gaps import with_gaps
from knn._measure import MINKOWSKI, TABULAR, Measure, checked_weights, measure_of
from knn._scaling import SCALINGS, Moments, Scaling
from knn._validation import Floats, Integers, RowError, check_choice

_UNSCALED = ("haversine", "precomputed")  # Scaling would change what the values mean.


class Space(NamedTuple):
    """The columns, precision and scaling that the training rows fixed."""

    features: Features
    metric: str  # a canonical name, "precomputed" or "callable"
    missing: str
    dtype: np.dtype[Any]
    n_rows: int
    kept: Integers | None = None  # the training rows with a known cell, if not all
    scale: str | None = None
    scaling: Scaling | None = None
    has_gaps: bool = False

    @classmethod
    def fit(
        cls,
        X: Any,
        metric: str,
        scale: str | None,
        columns: Any,
        missing: str,
        owner: str,
        n_jobs: int | None,
        scales_frames: bool = False,
        name: str = "X",
    ) -> tuple[Space, Floats]:
        """The space of `X`, and its kept rows there.

        `scales_frames` is whether "auto" standardises a frame that holds only numbers.
        """
        check_choice(scale, "scale", ("auto", *SCALINGS, None))
        check_choice(missing, "missing", ("auto", "allow", "error"))
        gaps = _allows_gaps(missing, X)
        features, rows = Features.of_table(X, columns, owner, name, metric in TABULAR, gaps)
        space = cls(features, metric, missing, rows.dtype, len(rows))
        kinds = features.kinds or ()
        if "nominal" in kinds and metric not in TABULAR:
            label = features.label_in_rows(kinds.index("nominal"))
            raise ValueError(
                f"Column {label!r} of {name} is nominal, which a {metric} metric cannot take. "
                "Ignore it through `columns`, or use euclidean, manhattan or gower."
            )
        if gaps:
            space, rows = space._without_empty_rows(rows, name)
        elif features.names is not None or kinds:
            features.check(rows, name, gaps=False)
        if scale == "auto":
            mixed = "numeric" in kinds and len(set(kinds)) > 1
            in_frame = features.names is not None and (not kinds or "numeric" in kinds)
            wanted = metric in MINKOWSKI and (mixed or (in_frame and scales_frames))
            scale = "standard" if wanted else None
        if scale is None:
            return space, rows
        if metric in _UNSCALED:
            raise ValueError(f"scale={scale!r} does not apply to the {metric} metric. Pass None.")
        scaling = SCALINGS[scale](Moments.measure(rows, n_jobs, name, space.has_gaps))
        if kinds:
            scaling = scaling.only(np.equal(kinds, "numeric"))
        rows = scaling.apply(rows, rows.dtype, n_jobs, name, space.has_gaps)
        return space._replace(scale=scale, scaling=scaling), rows

    def transform(self, X: Any, n_jobs: int | None, name: str = "X") -> tuple[Floats, bool]:
        """The rows of `X` in this space, and whether they have gaps."""
        allowed = _allows_gaps(self.missing, X)
        # Rounded only after scaling, or an offset would take the digits.
        rows = self.features.read(X, None if self.scaling else self.dtype, name, allowed)
        has_gaps = allowed and not np.isfinite(rows).all()
        if has_gaps:
            self._check_gaps(rows, name)
            if (empty := np.isnan(rows).all(axis=1)).any():
                raise empty_row_error(name, int(np.argmax(empty)))
        elif self.has_gaps and not allowed:  # This index would take NaN for a gap.
            self.features.check(rows, name, gaps=False)
        if self.scaling is not None:
            with naming_columns(self.features.label_in_rows):
                rows = self.scaling.apply(rows, self.dtype, n_jobs, name, has_gaps)
        return rows, has_gaps

    def measure(
        self, params: dict[str, Any], rows: Floats, n_jobs: int | None, name: str = "X"
    ) -> tuple[Measure, Floats]:
        """The measure for the training `rows`, and those rows as its kernels take them."""
        if params.get("w") is not None:
            params = params | {"w": self.weights(params["w"], "w")[self.features.positions]}
        kinds = self.features.kinds
        try:
            measure = measure_of(self.metric, params, rows, n_jobs, name, kinds, self.has_gaps)
            mapped = measure.mapped(rows, name, n_jobs)
        except RowError as error:
            raise error.shifted(name, self.original(error.row) - error.row) from None
        return with_gaps(measure, mapped) if self.has_gaps else (measure, mapped)

    def weights(self, w: Any, name: str) -> Floats:
        """A weight for every column of the input, from an array or a dict that lists some."""
        if isinstance(w, Mapping) or hasattr(w, "to_dict"):  # A pandas Series has names too.
            listed = self.features.by_position(dict(w), name)
            w = [listed.get(position, 1) for position in range(self.features.width)]
        return checked_weights(w, name, self.features.width, self.dtype)

    def original(self, rows: Any) -> Any:
        """Numbers of kept rows as the caller counts them."""
        return rows if self.kept is None else self.kept[rows]

    def check_no_empty_rows(self, name: str = "X") -> None:
        """For where the training rows are the queries."""
        if self.kept is not None:
            raise empty_row_error(name, int((self.kept == np.arange(len(self.kept))).sum()))

    def _without_empty_rows(self, rows: Floats, name: str) -> tuple[Space, Floats]:
        if np.isfinite(rows).all():
            return self, rows
        gaps = np.isnan(rows)
        empty = np.asarray(gaps.all(axis=1))
        self._check_gaps(np.where(empty[:, None], 0, rows), name)
        space = self._replace(has_gaps=bool(gaps[~empty].any()))
        if not empty.any():
            return space, rows
        return space._replace(kept=np.flatnonzero(~empty)), rows[~empty]

    def _check_gaps(self, rows: Floats, name: str) -> None:
        advice = f"A {self.metric} metric cannot take missing cells. "
        self.features.check(rows, name, self.metric in TABULAR, advice)


def _allows_gaps(missing: str, X: Any) -> bool:
    return missing == "allow" or (missing == "auto" and has_columns(X))


def empty_row_error(name: str, row: int) -> RowError:
    after = ", so it has no neighbours. Leave the row out."
    return RowError(name, "has no known cell in", row, after)
