"""ONNX's own node tests. Each gives the expected result, or is refused by its node's name."""

import copy
import importlib
import re
import warnings

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases

from reludiff.formats.onnx import from_model
from reludiff.support.errors import InputError

# Each module of cases; how many of a node's inputs may depend on the network's input; and the
# cases, beside those that are not on floating-point numbers, which may be refused.
MODULES = [
    ("convtranspose", 1, None),
    ("depthtospace", 1, None),
    ("einsum", 1, None),
    ("gatherelements", 1, None),
    ("reducemin", 1, "empty"),
    ("resize", 1, "cubic|antialias|tf_crop|down.*(linear_align|not_smaller)"),
    ("scatter", 3, None),
    ("scatterelements", 3, "mul|max|min|mean"),
    ("scatternd", 3, "mul|max|min|mean"),
    ("spacetodepth", 1, None),
    ("tile", 1, None),
    ("upsample", 1, None),
]


def cases_of(module):
    """Importing a module makes its cases, from NumPy's global generator."""
    made = node_cases._NodeTestCases
    before, state = len(made), np.random.get_state()
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{node_cases.__name__}.{module}")
    np.random.set_state(state)
    return made[before:]


def as_array(tensor):
    return numpy_helper.to_array(tensor) if hasattr(tensor, "dims") else np.asarray(tensor)


def is_real(tensor):
    return as_array(tensor).dtype.name in ("float64", "float32", "float16", "bfloat16")


def with_constants(case, varying):
    """Return the model with initializers for all but some real inputs, and those as one row."""
    model, row = copy.deepcopy(case.model), []
    for k, (value, x) in enumerate(zip(model.graph.input, case.data_sets[0][0], strict=True)):
        if k < varying and is_real(x):
            row.append(as_array(x).astype(float).ravel())
        else:
            model.graph.initializer.append(numpy_helper.from_array(as_array(x), value.name))
    return model, np.concatenate(row)


def refusal_of(case, varying):
    """Hold the network to the case's result, or return why it was not read."""
    model, x = with_constants(case, varying)
    try:
        network = from_model(model, case.name)
    except InputError as error:
        return str(error)
    expected = [as_array(y) for y in case.data_sets[0][1]]
    assert [port.shape for port in network.outputs] == [y.shape for y in expected], case.name
    flat = np.concatenate([y.astype(float).ravel() for y in expected])
    unit = {"float16": 2**-9, "bfloat16": 2**-6}.get(expected[0].dtype.name, 1e-5)
    tolerance = unit * np.abs(flat[np.isfinite(flat)]).max(initial=1)
    np.testing.assert_allclose(network(x), flat, case.rtol, tolerance, err_msg=case.name)
    return None


@pytest.mark.parametrize(("module", "operands", "refused"), MODULES, ids=[m[0] for m in MODULES])
def test_each_case_passes_or_is_refused_by_name(module, operands, refused):
    passed, unexpected = 0, []
    for case in cases_of(module):
        if not is_real(case.data_sets[0][0][0]):
            continue
        for varying in sorted({1, operands}):
            refusal = refusal_of(case, varying)
            passed += refusal is None
            if refusal and not (refused and re.search(refused, case.name)):
                unexpected.append(refusal)
            elif refusal and as_array(case.data_sets[0][0][0]).size:
                assert any(f"  {node.op_type} '" in refusal for node in case.model.graph.node)
    assert not unexpected, "\n".join(unexpected)
    assert passed
