"""scikit-learn pipelines as skl2onnx writes them, on a small table, and what onnxruntime gives."""

import functools
import warnings

import numpy as np
import onnxruntime
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from sklearn import preprocessing as scalers
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

_rng = np.random.default_rng(0)
TABLE = {
    "age": _rng.integers(18, 25, 60),
    "bmi": _rng.normal(25, 4, 60).round(1).astype(np.float32),
    "grade": _rng.choice([1, 2, 5, 10], 60),
    "city": _rng.choice(["Oslo", "New York", "Rome"], 60),
    "level": _rng.choice([0, 1, 3], 60).astype(np.float32),
    "dose": _rng.normal(1, 0.2, 60),
    "smoker": _rng.random(60) < 0.5,
}
TARGET = TABLE["bmi"] / 10 + (TABLE["city"] == "Oslo") + (TABLE["grade"] == 5) - TABLE["age"] / 9

_TYPES = {
    "int64": data_types.Int64TensorType,
    "float32": data_types.FloatTensorType,
    "float64": data_types.DoubleTensorType,
    "bool": data_types.BooleanTensorType,
}


def _mlp(kind=MLPRegressor):
    return kind(hidden_layer_sizes=(6,), max_iter=20, random_state=0)


def _filled_words():
    imputer = SimpleImputer(strategy="most_frequent", missing_values="")
    return make_pipeline(imputer, OneHotEncoder(handle_unknown="ignore"))


# Each has its estimator, and a transformer for each column.
KINDS = {
    "scalers": lambda: (
        _mlp(),
        {"age": scalers.RobustScaler(), "bmi": scalers.MinMaxScaler(), "smoker": "passthrough"},
    ),
    "strict": lambda: (
        _mlp(),
        {
            "age": scalers.StandardScaler(),
            "grade": OneHotEncoder(),
            "city": OneHotEncoder(drop="first"),
        },
    ),
    "lenient": lambda: (
        _mlp(MLPClassifier),
        {
            "grade": OneHotEncoder(handle_unknown="ignore"),
            "city": _filled_words(),
            "age": "passthrough",
        },
    ),
    "ordinal": lambda: (
        LogisticRegression(),
        {"city": OrdinalEncoder(), "grade": OrdinalEncoder(), "level": OrdinalEncoder()},
    ),
    "imputed": lambda: (
        LinearRegression(),
        {
            "bmi": SimpleImputer(),
            "age": SimpleImputer(strategy="median"),
            "level": OneHotEncoder(),
        },
    ),
    "double": lambda: (
        LogisticRegression(),
        {"dose": scalers.StandardScaler(), "grade": OneHotEncoder()},
    ),
    "one tensor": lambda: (
        _mlp(),
        {"bmi": scalers.StandardScaler(), "level": OneHotEncoder(drop="if_binary")},
    ),
}


@functools.cache
def pipeline(kind):
    """Return the fitted pipeline's ONNX model, and its columns."""
    estimator, steps = KINDS[kind]()
    rows = np.column_stack([TABLE[name].astype(object) for name in steps])
    types = [
        (name, _TYPES.get(TABLE[name].dtype.name, data_types.StringTensorType)([None, 1]))
        for name in steps
    ]
    if kind == "one tensor":
        rows, types = rows.astype(np.float32), [("X", data_types.FloatTensorType([None, 2]))]
    columns = ColumnTransformer([(name, steps[name], [k]) for k, name in enumerate(steps)])
    target = (np.median(TARGET) < TARGET) * 1 if hasattr(estimator, "predict_proba") else TARGET
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = make_pipeline(columns, estimator).fit(rows, target)
        options = (
            {id(estimator): {"zipmap": False}} if kind == "double" else None
        )  # it takes float32
        return convert_sklearn(fitted, kind, types, options=options), list(steps)


def run(model, columns):
    """Return onnxruntime's (n, outputs) on the columns of a table, by name."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = {
        name: np.array(values, object if name == "city" else TABLE[name].dtype).reshape(-1, 1)
        for name, values in columns.items()
    }
    if session.get_inputs()[0].name == "X":
        feeds = {"X": np.hstack(list(feeds.values()))}
    y = session.run(None, feeds)[-1]
    return np.array([list(row.values()) for row in y] if isinstance(y, list) else y, np.float64)


class Frame:
    """What reludiff may use of a pandas DataFrame, which is no Mapping."""

    def __init__(self, columns):
        self._columns, self.columns = columns, list(columns)

    def items(self):
        return self._columns.items()

    def __array__(self, dtype=None, copy=None):
        return np.column_stack(list(self._columns.values())).astype(dtype)


def as_csv(columns):
    rows = zip(*(map(str, values) for values in columns.values()), strict=True)
    return "\n".join(",".join(row) for row in [columns, *rows]) + "\n"
