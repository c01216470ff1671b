import pytest

from qarith import fixedpoint, reference


@pytest.fixture(params=[fixedpoint, reference], ids=["fixedpoint", "reference"], scope="session")
def face(request):
    return request.param
