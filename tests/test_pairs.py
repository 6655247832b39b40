from itertools import combinations, product

from tests.pairs import every_pair


def test_any_two_values_meet_in_far_fewer_cases_than_the_cross_product():
    choices = "abcde", "fgh", "ijk", "lm"
    cases = every_pair(*choices)
    for left, right in combinations(range(4), 2):
        assert {(case[left], case[right]) for case in cases} == set(product(choices[left], choices[right]))
    assert len(cases) < 20
