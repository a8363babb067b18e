import math
from fractions import Fraction

import pytest

from reludiff.formats.boxes import read_box
from reludiff.support.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        '{"lower": [0.1, -2], "upper": [0.3, 1e1]}',
        '\ufeff{"note": null, "Upper": [[0.3], [10]],\r\n "Lower": [[0.1], [-2.0]]}',
        "lower,upper\n0.1,0.3\n-2,10\n",
        "My box\n\nname;Upper;Lower\nspeed;0,3;0,1\nangle;10;\u22122\n",
        "# lower upper\n1e-1 3e-1\n-2 10\n",
        ",lower,upper\n0,0.1,0.3\n1,-2,10\n",
        "name,lower,upper,note\n#wheels,0.1,0.3,\n# so, then\nangle,-2,10,wide\n",
    ],
    ids=range(7),
)
def test_decimal_ends_are_rounded_outwards(write, text):
    box = read_box(write("box", text))
    assert box.lower[0] < Fraction("0.1") < box.inner[0][0] == math.nextafter(box.lower[0], 1)
    assert box.upper[0] > Fraction("0.3") > box.inner[1][0] == math.nextafter(box.upper[0], 0)
    assert (box.lower[1], box.upper[1]) == (-2, 10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"lower": [1], "upper": [0.99999999999999999999]}', "the box is empty"),
        ('{"lower": [0], "upper": [Infinity]}', "upper end of input 0: 'Infinity' is not a finite"),
        ('{"lower": [0], "upper": [1e400]}', "too large for float64"),
        ('{"lower": [0], "upper": [1e999999999]}', "past the limit"),
        ('{"lower": [0, true], "upper": [1, 1]}', "entry 1 is not a finite number"),
        ('{"lower": [0, 0], "upper": [1]}', "has 2 and 1"),
        ('{"lower": [], "upper": []}', "has 0 and 0"),
        ('{"lower": [0], "lower": [1], "upper": [1]}', 'expected one "lower"'),
        ("[[0], [1]]", 'expected one "lower"'),
        ('{"lower": [0],\n"upper": [1', "line 2: bad JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("0,1\n0,1\n", "expected a header row"),
        ("lower,upper\n0,inf\n", "'inf' is not a finite number"),
        (",lower,upper\n1,0,1\n0,2,3\n", "line 3: input 0 comes after 1"),
        ("name,lower,upper\nX_1,0,1\nX_10,0,1\nX_2,0,1\n", "line 4: input X_2 comes after X_10"),
    ],
    ids=range(15),
)
def test_faults(write, text, message):
    with pytest.raises(InputError, match=f"box.*{message}"):
        read_box(write("box", text))


def test_names_with_any_stem_show_that_rows_were_sorted_as_text(tmp_path):
    (tmp_path / "box.csv").write_text("name,lower,upper\npixel_1,0,1\npixel_10,0,2\npixel_2,0,3\n")
    with pytest.raises(InputError, match="line 4: input pixel_2 comes after pixel_10"):
        read_box(tmp_path / "box.csv")
