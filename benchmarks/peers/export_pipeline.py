"""Fit a pipeline to `training.csv` and write it as `model.onnx`, under the peer's own Python.

Usage: export_pipeline.py FOLDER TARGET CLASSIFIER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

STEPS = {
    "LogisticRegression": (StandardScaler(), LogisticRegression()),
    "HistGradientBoostingClassifier": (HistGradientBoostingClassifier(random_state=0),),
}


def main(folder: Path, target: str, classifier: str) -> None:
    frame = pd.read_csv(folder / "training.csv")
    labels = frame.pop(target)
    numbers = list(frame.select_dtypes("number"))
    texts = [name for name in frame if name not in numbers]
    # The converter has no indicators for gaps, so this peer has a little less to do.
    encoder = ColumnTransformer(
        [
            ("numbers", SimpleImputer(), numbers),
            ("levels", OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
        ]
    )
    model = make_pipeline(encoder, *STEPS[classifier])
    model.fit(frame.astype(dict.fromkeys(numbers, np.float32)), labels)
    types = [(n, (FloatTensorType if n in numbers else StringTensorType)([None, 1])) for n in frame]
    onnx = convert_sklearn(model, initial_types=types, options={id(model[-1]): {"zipmap": False}})
    (folder / "model.onnx").write_bytes(onnx.SerializeToString())


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
