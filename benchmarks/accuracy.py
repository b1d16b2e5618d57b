"""The automatic estimators against boosted trees and a random forest, on real tables.

A score is accuracy in percent, or 100 R², on held-out fifths of the rows. Every model has its
default parameters and the same folds. Its time is for fitting and predicting, from the frame as it
was read, and is the median over the folds. "million" fits 1,000,000 × 20 instead.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import knn
from benchmarks import options
from benchmarks.growth import peak_of
from benchmarks.real_tables import CLASSIFICATION, SET_ASIDE, TABLES
from benchmarks.timing import duration, fastest

_NOISE_COLUMNS = 10
_REST = 0.02  # seconds, for the last model's threads to stop spinning
_MODELS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "auto": (knn.AutoRegressor, knn.AutoClassifier),
    "boosted": (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier),
    "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
    "plain": (knn.KNeighborsRegressor, knn.KNeighborsClassifier),
}


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--noise", action="store_true", help="add ten Gaussian columns")
    parser.add_argument("--part", choices=("all", "design", "aside"), default="all")
    args = parser.parse_args()
    with threadpool_limits(args.threads):
        if args.patterns == ["million"]:
            return _million(args)
        print("| table | rows | auto | boosted | forest | plain | ± | Brier | boosted's | speed |")
        print("|---" + "|--:" * 9 + "|")
        results = {}
        for name in options.select(TABLES, args.patterns):
            if args.part in ("all", "aside" if name in SET_ASIDE else "design"):
                try:
                    results[name] = _compare(name, args)
                except FileNotFoundError as error:
                    print(f"Skipped {name}: there is no {error.filename}.")
    frame = pd.DataFrame(results).T
    for title, part in frame.groupby(np.where(frame.index.isin(SET_ASIDE), "aside", "design")):
        mean = part.mean()
        mean["speed"], mean["error"] = np.exp(np.log(part["speed"]).mean()), np.nan
        print(_line(f"**{title}**, mean of {len(part)}", "", mean))


def _compare(name: str, args: argparse.Namespace) -> pd.Series:
    X, y = TABLES[name]()
    rng, has_classes = np.random.default_rng(args.seed), name in CLASSIFICATION
    if args.noise:
        noise = pd.DataFrame(rng.standard_normal((_NOISE_COLUMNS, len(X))).T, X.index)
        X = pd.concat([X, noise.add_prefix("noise ")], axis=1)
    y = np.unique(y, return_inverse=True)[1] if has_classes else y.to_numpy(float)
    folds = list(KFold(5, shuffle=True, random_state=args.seed).split(X))
    folds = folds[: 5 if len(X) < 15_000 else 2]
    tried = {
        model: np.array([_try(model, X, y, has_classes, *fold, args) for fold in folds])
        for model in _MODELS
    }
    result = pd.Series({model: np.mean(marks[:, 0]) for model, marks in tried.items()})
    gains = tried["auto"][:, 0] - tried["plain"][:, 0]
    result["error"] = gains.std(ddof=1) / np.sqrt(len(gains))  # of the gain over the plain model
    result["brier"], result["their brier"] = (tried[m][:, 1].mean() for m in ("auto", "boosted"))
    ours, *theirs = (np.median(tried[model][:, 2]) for model in ("auto", "boosted", "forest"))
    result["speed"] = min(theirs) / ours
    print(_line(name + "†" * (name in SET_ASIDE), f"{len(X):,}", result), flush=True)
    return result


def _line(title: str, rows: str, result: pd.Series) -> str:
    digits = {"brier": 3, "their brier": 3}
    cells = ["" if np.isnan(v) else f"{v:.{digits.get(key, 1)}f}" for key, v in result.items()]
    return f"| {' | '.join([title, rows, *cells])}× |"


def _try(
    model: str,
    X: pd.DataFrame,
    y: np.ndarray,
    has_classes: bool,
    training: np.ndarray,
    test: np.ndarray,
    args: argparse.Namespace,
) -> tuple[float, float, float]:
    """The score, the Brier score and the time."""
    estimator = _MODELS[model][has_classes]()
    wanted = {"n_jobs": args.threads, "random_state": args.seed}
    estimator.set_params(**{k: v for k, v in wanted.items() if k in estimator.get_params()})
    if model == "boosted" and has_classes and np.bincount(y[training])[y[training]].min() < 2:
        estimator.set_params(early_stopping=False)  # Its split refuses a class of one row.
    X, Q, truth = X.iloc[training], X.iloc[test], y[test]
    time.sleep(_REST)
    began = time.perf_counter()
    if model in ("boosted", "forest"):
        X, Q = _for_trees(X, Q, as_codes=model == "forest")
    estimator.fit(X, y[training])
    found = estimator.predict_proba(Q) if has_classes else estimator.predict(Q)
    seconds = time.perf_counter() - began
    if not has_classes:
        return 100 * (1 - np.mean((found - truth) ** 2) / truth.var()), np.nan, seconds
    chances = np.zeros((len(truth), y.max() + 1))
    chances[:, estimator.classes_] = found
    brier = np.square(chances - np.eye(y.max() + 1)[truth]).sum(axis=1).mean()
    return 100 * np.mean(chances.argmax(axis=1) == truth), brier, seconds


def _for_trees(X: pd.DataFrame, Q: pd.DataFrame, as_codes: bool) -> list[pd.DataFrame]:
    """The boosted trees split on categories. The forest takes only numbers."""
    X, Q = X.copy(deep=False), Q.copy(deep=False)
    for name in X.select_dtypes(exclude="number"):
        X[name] = X[name].astype("category")
        known = X[name].cat.categories
        Q[name] = pd.Categorical.from_codes(known.get_indexer(Q[name]), known)
        if as_codes:
            X[name], Q[name] = X[name].cat.codes, Q[name].cat.codes
    return [X, Q]


def _million(args: argparse.Namespace) -> None:
    rng, n = np.random.default_rng(args.seed), options.scaled(1_000_000, args.scale)
    rows = rng.standard_normal((n + 10_000, 20))
    sums = rows[:, 0] * rows[:, 1] + np.sin(2 * rows[:, 2]) + rows[:, 3:8].sum(axis=1) / 3
    sums += rng.standard_normal(len(rows)) / 2
    for has_classes, y in enumerate([sums, sums > 0]):
        for model in ("auto", "boosted"):
            estimator = _MODELS[model][has_classes]()
            fit = partial(estimator.fit, rows[:n], y[:n])
            peak, fitting = peak_of(fit) * 2**20 / rows[:n].nbytes, fastest(fit, 0, 2)[0]
            scoring, score = fastest(partial(estimator.score, rows[n:], y[n:]), 0, 2)
            print(
                f"{type(estimator).__name__:<31} fit {duration(fitting)} in {peak:.1f}× the table; "
                f"10,000 predictions {duration(scoring)}; score {100 * score:.1f}"
            )


if __name__ == "__main__":
    main()
