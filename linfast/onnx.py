"""Importing this module registers linfast's estimators with skl2onnx, alone or inside a Pipeline.

    import linfast.onnx
    exported = skl2onnx.to_onnx(model, X[:1])

The graph takes numbers only. It computes in float64 whatever the input's type, as linfast does, since
unscaled columns would lose their digits in float32.
"""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from linfast._base import LinearClassifier
from linfast._basis import Basis
from linfast._extras import import_extra
from linfast._frames.columns import require_columns
from linfast._saving.state import ESTIMATORS

skl2onnx = import_extra("skl2onnx", "linfast.onnx")
_types = import_extra("skl2onnx.common.data_types", "linfast.onnx")
_onnx = import_extra("onnx", "linfast.onnx")
_DOUBLE = _onnx.TensorProto.DOUBLE


class _Graph:
    def __init__(self, scope: Any, container: Any) -> None:
        self.scope, self.container = scope, container

    def __call__(self, operation: str, *inputs: str | np.ndarray, into: Any = None, **attributes: Any) -> str:
        """Add a node, and return its output's name. Arrays become constants."""
        output = self.scope.get_unique_variable_name(operation) if into is None else into.full_name
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = self.scope.get_unique_operator_name(operation)
        self.container.add_node(operation, names, output, name=name, op_version=13, **attributes)
        return output

    def _constant(self, values: np.ndarray) -> str:
        name, kind = (
            self.scope.get_unique_variable_name("constant"),
            _onnx.helper.np_dtype_to_tensor_dtype(values.dtype),
        )
        items = [str(v).encode() for v in values.ravel()] if values.dtype.kind == "U" else values.ravel().tolist()
        self.container.add_initializer(name, kind, list(values.shape), items)
        return name


def _terms(graph: _Graph, X: str, basis: Basis) -> str:
    """The basis's terms, as products of columns of a table of each variable's polynomials."""
    n_variables, size, _ = basis.recurrence.shape
    ones = graph("Add", graph("Mul", X, np.zeros(1)), np.ones(1))
    table = [ones, ones]  # the first stands in for the polynomial before the constant, whose factor is zero
    for a, b, c in basis.recurrence.transpose(1, 2, 0)[1:]:
        leading = graph("Mul", graph("Sub", X, a), table[-1])
        table.append(graph("Mul", graph("Sub", leading, graph("Mul", table[-2], b)), c))
    columns, product = graph("Concat", *table[1 : size + 1], axis=1), None
    for factor in range(min(basis.degree, n_variables)):
        picks = [
            term[factor][1] * n_variables + term[factor][0] if factor < len(term) else 0
            for term in basis.layout.terms[1:]
        ]
        picked = graph("Gather", columns, np.array(picks, np.int64), axis=1)
        product = picked if product is None else graph("Mul", product, picked)
    return str(product)


def _innermost(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline | FrozenEstimator):
        return _innermost(estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator)
    return _innermost(estimator.best_estimator_) if hasattr(estimator, "best_estimator_") else estimator


def _calibration_of(scope: Any, model: Any) -> str | None:
    """The method of any calibrator around the model. It was fitted on probabilities, yet skl2onnx asks for margins."""
    for operator in scope.operators.values():
        for calibrated in getattr(operator.raw_operator, "calibrated_classifiers_", ()):
            if _innermost(calibrated.estimator) is model:
                return calibrated.method
    return None


def _is_against_the_rest(scope: Any, model: Any) -> bool:
    """Then skl2onnx takes any scores for probabilities."""
    wrappers = (o.raw_operator for o in scope.operators.values() if isinstance(o.raw_operator, OneVsRestClassifier))
    return any(_innermost(inner) is model for wrapper in wrappers for inner in wrapper.estimators_)


def _logits(graph: _Graph, probabilities: str, method: str, n_classes: int) -> str:
    """As scikit-learn's calibrators take them: each class against the rest, or against the mean."""
    clipped = graph("Clip", probabilities, np.array(2.0**-52), np.array(1 - 2.0**-52))
    logs = graph("Log", clipped)
    if method == "sigmoid":
        return graph("Sub", logs, graph("Log", graph("Sub", np.ones(1), clipped)))
    return graph("MatMul", logs, np.eye(n_classes) - 1 / n_classes)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, _Graph(scope, container)
    if model._schema is not None and model._schema.categories:
        raise ValueError("A model with categorical columns cannot be exported; put a OneHotEncoder before it instead.")
    inputs, names = operator.inputs, list(getattr(model, "feature_names_in_", ()))
    by_name = {given.raw_name: given for given in inputs}
    if by_name.keys() & set(names) and (len(inputs) > 1 or inputs[0].type.shape[1:] == [1]):  # a frame's columns
        require_columns(by_name, names)
        inputs = [by_name[name] for name in names]
    X, coef = (
        graph("Concat", *(graph("Cast", given.full_name, to=_DOUBLE) for given in inputs), axis=1),
        model._stacked_coef(),
    )
    if hasattr(model, "_basis"):
        X = _terms(graph, X, model._basis)
    if isinstance(model, LinearClassifier) and coef.shape[1] == 1:
        coef = np.c_[-coef, coef]
    scores = graph("Add", graph("MatMul", X, coef[1:]), coef[0])
    if isinstance(model, LinearClassifier):
        labels = np.array(model.classes_.tolist())
        labels = labels if labels.dtype.kind == "U" else labels.astype(np.int64)
        graph("Gather", labels, graph("ArgMax", scores, axis=1, keepdims=0), into=operator.outputs[0])
        is_raw = container.get_options(model, {"raw_scores": False})["raw_scores"]
        method = _calibration_of(scope, model)
        if (hasattr(model, "predict_proba") or _is_against_the_rest(scope, model)) and (method or not is_raw):
            # Of the margins -m and m, softmax would give sigmoid(2 m).
            scores = graph("Softmax", graph("Mul", scores, np.array([0.5 if len(model._slopes) == 1 else 1.0])), axis=1)
            if method in ("sigmoid", "temperature"):
                scores = _logits(graph, scores, method, len(labels))
    graph("Cast", scores, into=operator.outputs[-1], to=_types.guess_proto_type(operator.outputs[-1].type))


def _scores_type(operator: Any, width: int) -> Any:
    """As precise as the finest input, unless they go to a ZipMap, which takes only float32."""
    is_double = any(isinstance(given.type, _types.DoubleTensorType) for given in operator.inputs)
    is_zipped = any(later.type == "SklearnZipMap" for later in operator.outputs[-1].operators_inputs_)
    kind = _types.DoubleTensorType if is_double and not is_zipped else _types.FloatTensorType
    return kind([operator.inputs[0].get_first_dimension(), width])


def _regressor_shapes(operator: Any) -> None:
    operator.outputs[0].type = _scores_type(operator, operator.raw_operator._stacked_coef().shape[1])


def _classifier_shapes(operator: Any) -> None:
    n_rows, classes = operator.inputs[0].get_first_dimension(), operator.raw_operator.classes_
    is_text = isinstance(classes.tolist()[0], str)
    operator.outputs[0].type = (_types.StringTensorType if is_text else _types.Int64TensorType)([n_rows])
    operator.outputs[1].type = _scores_type(operator, len(classes))


for _name, _cls in ESTIMATORS.items():
    if issubclass(_cls, LinearClassifier):
        _options: dict[str, list] = {name: [True, False] for name in ("nocl", "output_class_labels", "raw_scores")}
        _options["zipmap"] = [True, False, "columns"]
        skl2onnx.update_registered_converter(_cls, f"Linfast{_name}", _classifier_shapes, _convert, options=_options)
    else:
        skl2onnx.update_registered_converter(_cls, f"Linfast{_name}", _regressor_shapes, _convert)
