import pytest

from selfrag.text.words import codes


@pytest.mark.parametrize(
    "written", ["KX-4171", "kx4171", "KX_4171", "KX\u20114171", "ＫＸ-４１７１", "(KX-4171)."]
)
def test_a_code_is_the_same_however_it_is_written(written):
    assert codes(f"Error {written}") == {("kx", "4171")}


def test_codes_that_differ_in_one_place_are_different():
    assert len(codes("KX-4171, KX-4181, KY-4171, KX-4171a, KX-41710 and KX-4171.2")) == 6


def test_a_number_beside_a_word_is_no_code():
    assert codes("Staff get 20 days after 3 years.") == set()
