"""Data flows one way: no module imports from a later stage."""

import re
from pathlib import Path

import knn

STAGES = [
    "_machine _progress _validation _parallel _dispatch _refusals _spelling _config",
    "_core _matrices _sorted _votes _cells _columns _features _protocol _targets _container",
    "_scaling _row_maps _whitening _measure _gaps _space _labels normalization",
    "_choice indexes metrics _given _split_search _shares _capi",
    "_voting _scores _information weighting _learning metric_learning _leave_out explanation",
    "_search _predictor neighbors classifier regressor selection",
    "_values _records storage _shards _sharded_index distributed _plane _raster _drawing plot",
]


def test_modules_import_only_those_before_them():
    order = " ".join(STAGES).split()
    paths = [*Path(knn.__file__).parent.glob("*.py"), *Path(knn.__file__).parent.glob("*.pyx")]
    backward = [
        (path.name, imported)
        for path in paths
        if path.stem in order or (path.suffix == ".py" and path.stem != "__init__")
        for imported in re.findall(r"^from knn(?:\.| import )(\w+)", path.read_text(), re.M)
        if imported in order and order.index(imported) > order.index(path.stem)
    ]
    assert backward == []
