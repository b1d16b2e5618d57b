"""The one way from what a caller passes to the numeric rows that an index searches."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from knn._features import Features
from knn._protocol import check_choice
from knn._scaling import SCALINGS, Moments, Scaling
from knn._validation import Floats


class Space(NamedTuple):
    """The columns, precision and scaling that the training rows fixed."""

    features: Features
    dtype: np.dtype[Any]
    scale: str | None
    scaling: Scaling | None

    @classmethod
    def fit(
        cls, X: Any, scale: str | None, frame_scale: str | None, owner: str, n_jobs: int | None
    ) -> tuple[Space, Floats]:
        """The space of `X`, and its rows there. `frame_scale` is what "auto" does to a frame."""
        check_choice(scale, "scale", ("auto", *SCALINGS, None))
        features, rows = Features.fit(X, owner)
        if scale == "auto":
            scale = None if features.names is None else frame_scale
        if scale is None:
            return cls(features, rows.dtype, None, None), rows
        scaling = SCALINGS[scale](Moments.measure(rows, n_jobs))
        return cls(features, rows.dtype, scale, scaling), scaling.apply(rows, rows.dtype, n_jobs)

    def transform(self, X: Any, n_jobs: int | None) -> Floats:
        """The rows of `X` in this space. Unless they were scaled, the index checks for NaN."""
        if self.scaling is None:
            return self.features.read(X, self.dtype)
        # Rounded only after scaling, or an offset would take the digits.
        return self.scaling.apply(self.features.read(X), self.dtype, n_jobs)
