"""Real data sets with the results of R's MASS and mclust, from the folder in GDA_REFERENCE_DIR."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

FOLDER = os.environ.get("GDA_REFERENCE_DIR")
NAMES = [
    "breast_cancer",
    "default",
    "default_balance_student",
    "digits",
    "digits_nonconstant",
    "iris",
    "penguins",
    "vowel",
    "wine",
]
needs_reference = pytest.mark.skipif(not FOLDER, reason="set GDA_REFERENCE_DIR to R's results")


class Reference:
    def __init__(self, name):
        self.expected = json.loads(Path(FOLDER, f"{name}.expected.json").read_text())
        self.models, self.features = self.expected["models"], self.expected["features"]

    def frame(self, file):
        return pd.read_csv(Path(FOLDER, file))

    def labelled(self, which="train"):
        """The body of a request, without the rows that have gaps."""
        frame = self.frame(self.expected[f"{which}_file"]).dropna(subset=self.features)
        labels = frame[self.expected["label_column"]].tolist()
        return {
            "rows": frame[self.features].to_numpy(float),
            "labels": labels,
            "features": self.features,
        }

    def queries(self):
        chosen = self.expected["posterior_rows"]
        return self.frame(chosen["file"]).loc[chosen["rows"], self.features].to_numpy(float)
