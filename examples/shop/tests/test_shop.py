import pytest

from shop import discounted, shipping, subtotal


@pytest.mark.parametrize(("prices", "total"), [([], 0), ([250], 250), ([250, 199], 449)])
def test_subtotal(prices, total):
    assert subtotal(prices) == total


@pytest.mark.parametrize("code", ["", "ELEVEN"])
def test_other_codes_change_nothing(code):
    assert discounted(1000, code) == 1000


def test_ten_percent_off():
    assert discounted(1000, "TEN") == 900


def test_nothing_off_nothing():
    assert discounted(0, "TEN") == 0


@pytest.mark.parametrize(("cents", "fee"), [(0, 495), (4999, 495), (5000, 0)])
def test_shipping(cents, fee):
    assert shipping(cents) == fee
