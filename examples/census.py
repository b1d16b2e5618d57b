"""Classify a table of numbers, categories, grades and gaps, with no preprocessing.

Run `python examples/census.py people.csv` for your own table, with the class in its last column.
"""

import sys

import numpy as np
import pandas as pd

import knn

rng = np.random.default_rng(0)


def generated_census(n=2000):
    age, level = rng.integers(18, 70, n), rng.integers(0, 3, n)
    job = rng.choice(["clerk", "farmer", "manager"], n)
    earning = age / 25 + level + 1.5 * (job == "manager") + rng.normal(0, 0.4, n)
    levels = ["school", "college", "doctorate"]
    return pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.1, np.nan, age),  # numeric, with gaps
            "education": pd.Categorical.from_codes(level, levels, ordered=True),  # ordinal
            "job": job,  # nominal
            "income": np.where(earning > 3.5, ">50K", "<=50K"),
        }
    )


table = pd.read_csv(sys.argv[1]).dropna(how="all") if sys.argv[1:] else generated_census()
X, y = table.iloc[:, :-1], table.iloc[:, -1]
train = rng.random(len(table)) < 0.75

model = knn.KNeighborsClassifier().fit(X[train], y[train])
print("columns:", model.columns_)
print(f"accuracy {model.score(X[~train], y[~train]):.0%}")
