"""Text that several public docstrings share, written once.

Each paragraph below starts with a placeholder. A line of a docstring, or of another paragraph,
that holds only this placeholder is replaced by the rest of the paragraph. The placeholder
`{blank}` stands for an empty line.

{n_jobs}
n_jobs : int or None, default=None
    The number of threads. None and -1 use every core that the process may use, and -2 all
    but one. The answers do not depend on it.

{leaf_size}
leaf_size : int or None, default=None
    The number of rows in a leaf of a k-d tree. None picks a size that suits the data. It
    changes the speed and never the answers.

{local_metrics}
- "euclidean" or "l2": the straight-line distance.
- "sqeuclidean": the square of the straight-line distance.
- "manhattan", "cityblock" or "l1": the sum of the absolute differences.
- "chebyshev" or "infinity": the largest absolute difference.
- "minkowski" or "p": (Σ abs(x − y)^p)^(1/p). These first five are the Minkowski family.
- "cosine": 1 minus the cosine of the angle between the rows. A zero row is refused.
- "haversine": the great-circle angle between (latitude, longitude) pairs, in radians.
- "hamming": the share of columns that differ. A k-d tree cannot search by it.

{metrics}
{local_metrics}
- "gower": the mean of the columns' differences, each divided by the column's range and
  capped at 1. A k-d tree cannot search by it.
- "mahalanobis": the square root of (x − y)ᵀ VI (x − y).

{metric}
metric : str, default="euclidean"
    The distance between two rows, which is one of these:
    {blank}
    {metrics}

{metric_keywords}
`p` is the power of "minkowski", which is above 0, may be infinite, and is 2 if omitted.
{w_and_VI}

{w_and_VI}
`w` has a weight for each column, for the Minkowski family, "hamming" and "gower". `VI` is
the matrix of "mahalanobis". If omitted, it is the inverse, or pseudo-inverse, of the
sample covariance of the rows that are searched.

{params}
**params
    The metric's parameters.
    {metric_keywords}

{index_X}
X : array-like of shape (n_rows, n_features)
    The rows to search, which are copied. They must be finite numbers or booleans. float32
    stays float32, and every other type becomes float64.

{Q}
Q : array-like of shape (n_queries, n_features) or (n_features,), or None
    The queries, or a single one. They are rounded to the index's precision. With None, the
    queries are the index's own rows, and each leaves itself out.

{r}
r : float or array-like of shape (n_queries,)
    The radius, for all queries or for each. It must not be negative. A row at exactly this
    distance is included.

{columns}
columns : dict or None, default=None
    The kinds of some columns, by name or position. A kind is "numeric", "ordinal" (numbers
    or dates, compared by rank), a list of ordinal levels in order, "nominal" (equal or not),
    "exact" (nominal, with every spelling kept apart), "robust" (numeric, and scaled without
    its wild cells) or "ignore". Of the columns that are not listed, numbers, dates and
    durations are numeric, ordered categoricals are ordinal, and text, a frame's booleans and
    other categoricals are nominal. A classifier, a regressor and `mutual_info` ignore a saved
    index, an identifier and text that differs in nearly every row, unless they are listed.

{missing}
missing : {"auto", "allow", "error"}, default="auto"
    Whether cells may be missing (NaN, NaT, null or blank text). "auto" allows them in data
    frames and refuses them in arrays. A missing cell counts as at least the column's average
    difference, except under "gower", which skips it. Only the Minkowski family, "hamming",
    "gower" and a learned metric, which has its own rule, take missing cells.

{scalings}
scale : {"auto", "standard", "minmax"} or None, default="auto"
    How numeric columns are scaled. "standard" gives them mean 0 and standard deviation 1,
    "minmax" makes them run from 0 to 1, and None leaves them as they are. Distances are
    in the scaled units. "haversine" and precomputed distances cannot be scaled.
    A scaled column that was constant has no effect, unless `columns` lists it. Where "auto"
    standardises, a few wild cells, such as −9999 or a totals row, do not set the scale.

{search_scale}
{scalings}
    "auto" standardises only under the Minkowski family, and only if there are ordinal or
    nominal columns beside the numeric ones, or numbers beside dates or durations.

{predictor_scale}
{scalings}
    "auto" standardises only under the Minkowski family. It does so for a data frame, and
    for an array that has ordinal or nominal columns beside the numeric ones.

{table_options}
{columns}
{search_scale}
{missing}

{table_params}
{params}
    Here `w` may also be a dict by column name or position, in which unlisted columns have
    weight 1.

{matrix_X_Y}
X : array-like or data frame of shape (n_rows_X, n_features)
    The rows to measure from. A pandas or polars frame may have columns of mixed kinds.
Y : array-like or data frame of shape (n_rows_Y, n_features), or None, default=None
    The rows to measure to, which are those of `X` if it is None. They are the rows that
    are searched: the precision, scaling, ranges and covariance come from them.

{weights}
weights : {"uniform", "distance"} or callable, default="uniform"
    How much each neighbour counts. With "uniform" all count alike. With "distance" each
    counts 1/d, and if some are at distance 0, only those count. A function takes a 2-D array
    of distances, with a row for each of some queries, and returns weights of the same
    shape. They must be finite, not negative, and not all 0 in a row.

{algorithm}
algorithm : {"auto", "kd_tree", "brute"}, default="auto"
    The kind of index, which changes the speed and never the answers. "auto" picks the one
    that suits the data, and "ball_tree" is accepted as another name for "auto".
{leaf_size}

{p}
p : float, default=2
    The power of "minkowski", which is above 0 and may be infinite. 1 gives the Manhattan
    distance and 2 the Euclidean. Other metrics ignore it.

{search_options}
{algorithm}
metric : str, callable, NCA or LMNN, default="minkowski"
    The distance between two rows. A function takes two 1-D rows and returns a finite number
    that is not negative. With "precomputed", `X` holds distances to the training rows, and
    is square in `fit`. A copy of an `NCA` or `LMNN` is fitted to the classes in `y`, and
    kept as `metric_`. The other names are these:
    {blank}
    {metrics}
{p}
metric_params : dict or None, default=None
    The metric's parameters, or keywords for a function. A `p` here overrides the argument.
    {w_and_VI}
{n_jobs}

{column_options}
feature_weights : array-like, dict, "mutual_info" or None, default=None
    A weight on each column's term of the distance, for the Minkowski family, "hamming" and
    "gower". A dict gives some by name or position, and the rest are 1. "mutual_info" uses
    each column's mutual information with `y`. With None, all columns count alike.
{columns}
{missing}

{predictor_options}
n_neighbors : int, "all" or "auto", default=5
    The number of neighbours that a prediction comes from. "all" uses every training row.
    "auto" picks the number with the best leave-one-out score on the training rows.
    Where a record was given several times, its copies are left out with it.
{weights}
{search_options}
{predictor_scale}
{column_options}

{vote_options}
class_weight : dict, "balanced" or None, default=None
    A factor on each class's votes. A dict maps labels to positive factors, and unlisted
    classes have 1. "balanced" divides a class's votes by its number of training rows.
tie_break : {"nearest", "first", "random"}, default="nearest"
    How ties are settled. With "nearest", rows that are as far as the k-th neighbour share the
    last places equally, and a tied vote goes to the nearer class, then to the larger one. So the
    order of the training rows decides nothing. "first" is scikit-learn's rule: the earliest rows
    take the places, and the smallest label wins. "random" shares the places, and draws the winner
    of a tied vote from `random_state` and the query's values, so a fitted model always gives a
    query the same answer.
random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
    The seed for ``tie_break="random"``. With None, each fit takes a new seed.

{regressor_tie_break}
tie_break : {"nearest", "first"}, default="nearest"
    With "nearest", rows that are as far as the k-th neighbour share the last places equally, so
    the order of the training rows decides nothing. With "first" the earliest rows take the
    places, as in scikit-learn.

{sharded_options}
n_neighbors : int, default=5
    The number of neighbours that a prediction comes from. "all" and "auto" are refused.
{weights}
{algorithm}
metric : str, default="minkowski"
    The distance between two rows, which is one of these:
    {blank}
    {local_metrics}
{p}
metric_params : dict or None, default=None
    The metric's parameters. `w` has a weight for each column, for the Minkowski family and
    "hamming". A `p` here overrides the argument.
n_jobs : None or -1, default=None
    Any other value is refused. Each task uses one thread, so the workers' own thread counts
    set the parallelism.
scale : {"auto", "standard", "minmax"} or None, default="auto"
    How columns are scaled. "standard" gives them mean 0 and standard deviation 1, and
    "minmax" makes them run from 0 to 1. "auto" and None leave them as they are.
feature_weights : array-like, dict or None, default=None
    A weight on each column's term of the distance, for the Minkowski family and "hamming".
    A dict gives some by position, and the rest are 1. "mutual_info" is refused.
columns : None, default=None
    Any other value is refused, because every column is numeric.
missing : {"auto", "error"}, default="auto"
    Both values refuse missing cells. "allow" is not supported.

{sharded_X}
X : Dask array or array-like of shape (n_queries, n_features)
    The queries. A Dask array gives lazy Dask results, and anything else NumPy results.

{fitted_columns}
n_features_in_ : int
    The number of training columns.
feature_names_in_ : ndarray of shape (n_features,)
    The training columns' names. It exists only if they had names and all are text.

{fitted_search}
{fitted_columns}
n_samples_fit_ : int
    The number of training rows.
columns_ : dict
    Each column's kind, by name or position: "numeric", "robust" (scaled without its wild
    cells), "ordinal", "nominal" or "ignore".
scale_ : {"standard", "minmax"} or None
    The scaling in use.
metric_ : str, callable, NCA or LMNN
    The metric as it was given, or the fitted copy of a learner.
feature_weights_ : ndarray of shape (n_features,) or None
    The weight on each column, if `feature_weights` was given.

{fitted_predictor}
n_neighbors_ : int
    The number of neighbours in use.
{fitted_search}

{auto_options}
random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
    The seed that picks the rows to learn from, and orders equally distant ones. None is the
    same as 0, so fits are repeatable by default.
{n_jobs}

{fitted_auto}
n_neighbors_ : int
    The number of neighbours that a prediction weighs.
feature_weights_ : ndarray of shape (n_features,)
    Each column's share of the squared distance between rows picked at random.
columns_ : dict
    Each column's kind, by name or position: "numeric", "ordinal", "nominal" or "ignore".
n_samples_fit_ : int
    The number of training rows.
{fitted_columns}

{auto_X}
X : array-like or data frame of shape (n_queries, n_features)
    The queries, which may have missing cells and new categories. A frame's columns are matched
    to the training frame's by name, and an array's by position.

{auto_optional_X}
X : array-like or data frame of shape (n_queries, n_features), or None, default=None
    The queries. With None, they are the training rows, and each leaves itself out.

{auto_n_neighbors}
n_neighbors : int or None, default=None
    How many neighbours to find. None is `n_neighbors_`.

{kriging}
G. Matheron, "Principles of geostatistics", Economic Geology 58(8), 1246-1266, 1963.

{training_X}
X : array-like or data frame of shape (n_rows, n_features)
    The training rows, which are copied. A pandas or polars frame may have columns of mixed
    kinds and missing cells. With ``metric="precomputed"``, it is the square matrix of the
    distances between the training rows.

{queries}
The queries. A frame's columns are matched to the training frame's by name, and an
array's by position. With ``metric="precomputed"``, each row holds a query's distances
to all the training rows.

{own_queries}
{queries}
With None, the queries are the training rows, and each leaves itself out.

{X_or_None}
X : array-like or data frame of shape (n_queries, n_features), or None
    {own_queries}

{optional_X}
X : array-like or data frame of shape (n_queries, n_features), or None, default=None
    {own_queries}

{n_neighbors}
n_neighbors : int, "all", "auto" or None, default=None
    The number of neighbours to find for each query. None uses the model's own number, and
    "all" finds every training row. "auto", which only a classifier or regressor takes, is
    the number with the best leave-one-out score.

{radius}
radius : float, array-like of shape (n_queries,) or None, default=None
    The radius, for all queries or for each, in scaled units if the model scales. A row at
    exactly this distance is included. None uses the model's own radius.

{return_distance}
return_distance : bool, default=True
    Whether to return ``(distances, indices)``, or only the indices.

{sort_results}
sort_results : bool, default=False
    It is accepted for compatibility with scikit-learn and has no effect, because
    neighbours always come nearest first.

{mode}
mode : {"connectivity", "distance"}, default="connectivity"
    What is stored for a neighbour: 1 with "connectivity", or else its distance.

{graph}
graph : scipy.sparse.csr_matrix of shape (n_queries, n_samples_fit_)
    A row for each query, with an entry in the column of each of its neighbours.

{sample_weight}
sample_weight : array-like of shape (n_queries,) or None, default=None
    How much each query counts in the score. The weights must be finite, not negative, and
    not all 0. With None, all count alike.

{numeric_X}
X : array-like or data frame of shape (n_rows, n_features)
    The training rows. They must be numbers or booleans, with no missing cell.

{transform_X}
X : array-like or data frame of shape (n_rows, n_features)
    Rows of numbers or booleans, with no missing cell. A frame's columns are matched to the
    training frame's by name, and an array's by position.

{learner_X}
X : array-like or data frame of shape (n_rows, n_features)
    The training rows. A frame or an object array may have columns of any kind, and missing
    cells. An array of numbers may have NaN only if `columns` is given.

{learned_X}
X : array-like or data frame of shape (n_rows, n_features)
    Rows like the training ones. A frame's columns are matched to the training frame's by
    name, and an array's by position. A frame may always have missing cells: after a fit on
    complete numbers, they count as `mean_`.

{ignored_y}
y : object, default=None
    It is ignored, and accepted so that the scaler can be a step of a pipeline.

{class_y}
y : array-like of shape (n_rows,)
    Each row's class.

{output}
The result is float32 if `X` is, and otherwise float64. It is an array, unless
`set_output` asked for a data frame.

{input_features}
input_features : array-like of str or None, default=None
    The input columns' names, one for each. If the model has `feature_names_in_`, they must
    equal those.

{learner_options}
n_components : int or None, default=None
    The number of output columns, which is at most the number of input columns in use, or of
    a mixed table's coordinates. None keeps that number.
random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
    The seed that picks the held-out rows, and the sample of a large table. None is the
    same as 0, so fits are repeatable by default.
{n_jobs}
{columns}
    So does a learner. If it is the `metric` of an estimator, give `columns` to that instead.

{fitted_learner}
components_ : ndarray of shape (n_components, n_features)
    The learned map. ``transform(X)`` is ``(X - mean_) @ components_.T``, with dates in
    seconds and ordinal levels from 0 to 1. After a fit on a mixed table, this and the next
    two do not exist.
mean_ : ndarray of shape (n_features,)
    The mean of the training rows, without any wild cells.
mahalanobis_matrix_ : ndarray of shape (n_features, n_features)
    ``components_.T @ components_``, which the "mahalanobis" metric takes as `VI`.
{fitted_columns}

{learner_notes}
The fit works in rounds. Each lists the rows' neighbours under the current map, and then
improves the map on those pairs. A fifth of the rows is held out to pick the best round. If
the gain on them is within two standard errors, the map only standardises the columns.
Beyond 20,000 rows, or 50 for each class if that is more, a random sample is used.
Constant columns and identifiers get no weight, and wild cells do not set a column's scale.

A table is mixed if it has a missing cell, or a nominal column that is not boolean. Its columns
first become coordinates, as in `AutoClassifier`: a category lies at its shrunken mean class,
with rare and unseen ones pooled. The held-out rows take no part in that. The linear map is
then learned on the coordinates, and is kept only if it gains on their starting weights.

{self}
self : object
    This estimator, so that calls can be chained.

{ax}
ax : matplotlib.axes.Axes or None, default=None
    The axes to draw on. With None, a new figure is made.

{drawn_ax}
ax : matplotlib.axes.Axes
    The axes that were drawn on.

{cover_hart}
T. M. Cover and P. E. Hart, "Nearest neighbor pattern classification", IEEE Transactions
on Information Theory 13(1), 21-27, 1967.

{gower}
J. C. Gower, "A general coefficient of similarity and some of its properties",
Biometrics 27(4), 857-871, 1971.
"""

import functools
from types import FunctionType
from typing import Any

_PARAGRAPHS = (__doc__ or "").rstrip().split("\n\n")[2:]  # There are none under `python -OO`.
_SHARED = dict(paragraph.split("\n", 1) for paragraph in _PARAGRAPHS) | {"{blank}": ""}


def fill_docstrings(module: dict[str, Any]) -> None:
    """Put the shared text into a module's public names and their methods, for `help` to show."""
    public = [module[name] for name in module["__all__"]]
    classes = {base for thing in public for base in getattr(thing, "__mro__", ())}
    for thing in public + [member for base in classes for member in vars(base).values()]:
        if isinstance(thing, (type, FunctionType)) and "}\n" in (text := thing.__doc__ or ""):
            thing.__doc__ = _filled(text)


def _filled(text: str) -> str:
    return "\n".join([_expanded(line) if "{" in line else line for line in text.split("\n")])


@functools.cache
def _expanded(line: str) -> str:
    indent = line.removesuffix(name := line.lstrip())
    shared = _filled(_SHARED[name]) if name in _SHARED else name
    return indent + shared.replace("\n", "\n" + indent)
