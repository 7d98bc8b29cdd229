import pytest
from numpy.testing import assert_allclose

from linfast._kernels import kernels


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("length", [1, 7, 1024, 5003])
@pytest.mark.parametrize("threads", [1, 3])
def test_products_with_long_lines(rng, length, threads):
    lines, vector, factors = rng.normal(size=(5, length)), rng.normal(size=length), rng.normal(size=5)
    assert_allclose(kernels.dot_lines(lines, vector, threads), lines @ vector, atol=1e-11)
    expected = vector + factors @ lines
    kernels.add_lines(vector, factors, lines, threads)
    assert_allclose(vector, expected, atol=1e-13)
    with pytest.raises(ValueError, match="Expected 5 contiguous"):
        kernels.add_lines(vector, factors[1:], lines, threads)
