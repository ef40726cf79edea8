"""The usual ways to classify a raw table, behind the thinnest routes that do our job.

A fit receives the same upload as ours, and stores its model with a synced write.
"""

import io
import warnings

import lightgbm
import numpy as np
import orjson
import pandas as pd
from fastapi import FastAPI, Request, Response
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.peers.estimators import store


class TunedLightGbm(ClassifierMixin, BaseEstimator):
    """Each of four folds stops its own boosting early, and their models are averaged."""

    def fit(self, rows, labels):
        self.classes_, codes = np.unique(labels, return_inverse=True)
        settings = {"learning_rate": 0.06, "num_leaves": 15, "num_threads": 1, "verbose": -1}
        n_classes = len(self.classes_)
        settings |= (
            {"objective": "multiclass", "num_class": n_classes}
            if n_classes > 2
            else {"objective": "binary"}
        )
        self.models_ = lightgbm.cv(
            settings,
            lightgbm.Dataset(rows, codes),
            num_boost_round=1000,
            folds=StratifiedKFold(4, shuffle=True, random_state=0),
            callbacks=[lightgbm.early_stopping(20, verbose=False)],
            return_cvbooster=True,
        )["cvbooster"]
        return self

    def predict_proba(self, rows):
        chances = np.mean(self.models_.predict(rows, num_iteration=self.models_.best_iteration), 0)
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])


STEPS = {
    # Tuned on log-loss, which serves it better than its default of accuracy.
    "LogisticRegressionCV": lambda: (
        StandardScaler(),
        LogisticRegressionCV(scoring="neg_log_loss"),
    ),
    "LogisticRegression": lambda: (StandardScaler(), LogisticRegression()),
    "HistGradientBoostingClassifier": lambda: (HistGradientBoostingClassifier(random_state=0),),
    "LightGBM": lambda: (TunedLightGbm(),),
}


def one_hot(frame: pd.DataFrame) -> ColumnTransformer:
    """Indicators for levels and for gaps, which are filled with the mean."""
    numbers = list(frame.select_dtypes(["number", "bool"]))
    texts = [name for name in frame if name not in numbers]
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [("numbers", SimpleImputer(add_indicator=True), numbers), ("levels", levels, texts)]
    )


async def _frame(request: Request) -> pd.DataFrame:
    body = await request.body()
    if request.headers["content-type"] == "text/csv":
        return pd.read_csv(io.BytesIO(body))
    return pd.DataFrame(orjson.loads(body)["rows"])


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None)
    fitted = {}
    warnings.simplefilter("ignore")

    @app.post("/models/{name}/posterior")
    async def posterior(name: str, request: Request) -> Response:
        model = fitted[name]
        probabilities = np.ascontiguousarray(model.predict_proba(await _frame(request)))
        labels = model.classes_[probabilities.argmax(axis=1)].tolist()
        reply = {
            "classes": model.classes_.tolist(),
            "labels": labels,
            "probabilities": probabilities,
        }
        return Response(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY))

    @app.put("/models/{name}")
    async def fit(name: str, target: str, request: Request) -> Response:
        labels = (frame := await _frame(request)).pop(target)
        fitted[name] = make_pipeline(one_hot(frame), *STEPS[name]()).fit(frame, labels)
        store(fitted[name])
        return Response(b"{}")

    @app.get("/ready")
    async def ready() -> Response:
        return Response()

    return app
