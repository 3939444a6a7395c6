import numpy as np
import pytest

from subnyq.hardware.fixed_point import Format

QUARTERS = Format(bits=5, integer_bits=2)


def test_values_round_to_nearest_with_ties_up():
    assert QUARTERS.quantise([0.1, 0.125, -0.125, -0.13, -0.375]).tolist() == [0, 1, 0, -1, -1]


def test_products_round_by_the_same_rule():
    products = np.arange(-40, 40)
    np.testing.assert_array_equal(
        QUARTERS.drop_fraction(products), QUARTERS.quantise(products / 16)
    )


def test_values_out_of_range_saturate():
    assert QUARTERS.to_real(QUARTERS.quantise([3.9, 1e30, -4.2])).tolist() == [3.75, 3.75, -4]


@pytest.mark.parametrize(("value", "needed"), [(0, 0), (-1, 0), (3.8, 2), (3.9, 3), (-4.2, 3)])
def test_the_integer_bits_needed_allow_for_rounding_and_sign(value, needed):
    assert QUARTERS.integer_bits_for([value]) == needed
