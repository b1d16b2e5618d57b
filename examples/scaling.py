"""Height, weight and income: unscaled, the column with the largest numbers decides alone."""

import numpy as np
import pandas as pd

import knn

rng = np.random.default_rng(0)
height = rng.normal(1.72, 0.1, 500)
people = pd.DataFrame(
    {
        "height": height,  # metres
        "weight": rng.normal(24, 3, 500) * height**2,  # kilograms
        "income": rng.normal(45_000, 12_000, 500),  # says nothing of shirt size
    }
)
shirt = np.where(people.weight + 50 * people.height > 157, "large", "small")

# The default, "auto", standardises a data frame.
for scale in (None, "auto"):
    model = knn.KNeighborsClassifier(scale=scale).fit(people, shirt)
    # With X=None, each row is predicted from the others.
    print(f"scale={scale}: accuracy {model.score(None, shirt):.0%}")
