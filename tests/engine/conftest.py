import pytest


@pytest.fixture
def lab(each_lab):
    return each_lab
