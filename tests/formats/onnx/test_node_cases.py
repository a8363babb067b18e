"""ONNX's own node tests. Each gives the expected result, or is refused by its node's name."""

import copy
import importlib
import itertools
import re
import warnings

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases

from reludiff.formats.onnx import from_model
from reludiff.support.errors import InputError

MODULES = """
    abs attention celu convtranspose cos depthtospace div einsum elu erf exp gatherelements gelu
    groupnormalization gru hardsigmoid hardswish instance_normalization layernormalization log
    logsoftmax lstm matmul max min mish mul pow reciprocal reducemin resize rmsnormalization rnn
    scatter scatterelements scatternd selu sin softmax softplus softsign spacetodepth sqrt swish
    tile upsample
"""
# Where more than the first input may depend on the network's input.
OPERANDS = {"div": 2, "einsum": 2, "matmul": 2, "mul": 2, "attention": 3, "max": 3, "min": 3}
OPERANDS |= {"scatter": 3, "scatterelements": 3, "scatternd": 3}
# The only causes for which a case may be refused.
REFUSALS = {
    "attention": "past_key|nonpad_kv_seqlen|further output|float16, runtimes|hides a whole row",
    "layernormalization": "further output 'Mean'",
    "pow": "exponent must be the same",
    "resize": "'cubic'|antialias|tf_crop_and_resize|runtimes disagree",
    "scatterelements": "only none and add",
    "scatternd": "only none and add",
}


def cases_of(module):
    """Importing a module makes its cases, from NumPy's global generator."""
    state = np.random.get_state()
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{node_cases.__name__}.{module}")
    np.random.set_state(state)
    kind = module.replace("_", "")
    made = node_cases._NodeTestCases
    return [case for case in made if case.model.graph.node[0].op_type.lower() == kind]


def as_array(tensor):
    return numpy_helper.to_array(tensor) if hasattr(tensor, "dims") else np.asarray(tensor)


def is_real(tensor):
    return as_array(tensor).dtype.name in ("float64", "float32", "float16", "bfloat16")


def is_in_scope(case):
    """An expanded case spells its operator with others. A network takes some real numbers."""
    x = case.data_sets[0][0][0]
    return len(case.model.graph.node) == 1 and is_real(x) and as_array(x).size > 0


def variant(case, varying, outputs):
    """Return the model with initializers for all but some real inputs, and those as one row."""
    model, row = copy.deepcopy(case.model), []
    del model.graph.output[outputs:]
    for k, (value, x) in enumerate(zip(model.graph.input, case.data_sets[0][0], strict=True)):
        if k < varying and is_real(x):
            row.append(as_array(x).astype(float).ravel())
        else:
            model.graph.initializer.append(numpy_helper.from_array(as_array(x), value.name))
    return model, np.concatenate(row)


def refusal_of(case, varying, outputs):
    """Hold the network to the case's result, or return why it was not read."""
    model, x = variant(case, varying, outputs)
    try:
        network = from_model(model, case.name)
    except InputError as error:
        return str(error)
    expected = [as_array(y) for y in case.data_sets[0][1][:outputs]]
    assert [port.shape for port in network.outputs] == [y.shape for y in expected], case.name
    flat = np.concatenate([y.astype(float).ravel() for y in expected])
    unit = {"float16": 2**-9, "bfloat16": 2**-6}.get(expected[0].dtype.name, 1e-5)
    tolerance = unit * np.abs(flat[np.isfinite(flat)]).max(initial=1)
    np.testing.assert_allclose(network(x), flat, case.rtol, tolerance, err_msg=case.name)
    return None


@pytest.mark.parametrize("module", MODULES.split())
def test_each_case_passes_or_is_refused_by_name(module):
    passed = 0
    for case in filter(is_in_scope, cases_of(module)):
        kind, results = case.model.graph.node[0].op_type, len(case.model.graph.output)
        for varying, outputs in itertools.product({1, OPERANDS.get(module, 1)}, {1, results}):
            if refusal := refusal_of(case, varying, outputs):
                assert re.search(f"  {kind} '.*': .*({REFUSALS.get(module, '(?!)')})", refusal)
            passed += not refusal
    assert passed
