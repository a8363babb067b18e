from fractions import Fraction

import pytest

from reludiff import InputError
from reludiff.claim.conditions import halfspaces_of
from reludiff.claim.intake import Intake
from reludiff.network import Port

INTAKE = Intake(5, (Port("age", (1, 1)), Port("body_mass", (1, 1)), Port("obs", (1, 3))))


def read(text):
    return [(dict(terms), least, strict) for terms, least, strict in halfspaces_of(text, INTAKE, 5)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age + 2*body_mass <= 120", [({0: -1, 1: -2}, -120, False)]),
        (
            "0.1*(Age - `body mass`)/3 > 1e-2",
            [({0: Fraction(1, 30), 1: Fraction(-1, 30)}, Fraction(1, 100), True)],
        ),
        ("obs[1] ≥ x[4] * 2 + -1", [({3: 1, 4: -2}, -1, False)]),
        ("1 < age <= 3", [({0: 1}, 1, True), ({0: -1}, -3, False)]),
        ("age = 2;", [({0: 1}, 2, False), ({0: -1}, -2, False)]),
        ("age >= 1 and obs[0] >= 0", [({0: 1}, 1, False), ({2: 1}, 0, False)]),
    ],
)
def test_conditions_are_read_exactly(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a number or a name"),
        ("age", "expected one of <="),
        ("age != 3", "but found '!='"),
        ("age < 1,5", "but found ','"),
        ("2 age < 1", "but found 'age'"),
        ("age < 1 or age > 2", "but found 'or'"),
        ("age * obs[0] < 1", "not linear"),
        ("age / 0 < 1", "divides by zero"),
        ("weight < 1", "no input is called 'weight'.*age, body_mass, obs"),
        ("x[5] < 1", r"no input is called 'x\[5\]'"),
        ("obs[3] < 1", "no input is called"),
        ("obs < 1", r"name one, as in obs\[0\]"),
        ("age - age < 1", "does not depend"),
        ("age == 'old'", "one that the model lists"),
        ("(" * 99 + "age" + ")" * 99 + " < 1", "limit of 32"),
        ("age" + " * 1e999" * 9 + " < 1", "limit of 8,192 bits"),
        ("age < 1" + " + 1" * 20_000, "limit of 65,536"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_conditions_name_their_fault(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
