"""Ranges of plain numbers are judged without `packaging`, and must agree with it."""

from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from patchctl.versions import Ranges

NUMBERS = st.lists(st.sampled_from(["0", "00", "1", "01", "2", "10"]), min_size=1, max_size=3)
VERSIONS = NUMBERS.map(".".join)
CLAUSES = st.tuples(st.sampled_from(["==", ">=", "<", " >= ", "!="]), VERSIONS).map("".join)


@given(VERSIONS, st.lists(CLAUSES, min_size=1, max_size=2).map(",".join))
def test_a_numeric_range_means_what_it_means_to_packaging(version, specifier):
    assert (version in Ranges([specifier])) == (version in SpecifierSet(specifier))
