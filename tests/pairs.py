"""Few cases in place of a cross product. Most faults need only two choices to meet."""

from itertools import combinations, product


def every_pair(*choices):
    """Cases with one value from each list, such that any two values of different lists share at least one case."""
    pairs = {case: set(combinations(enumerate(case), 2)) for case in product(*(range(len(each)) for each in choices))}
    missing, cases = set().union(*pairs.values()), []
    while missing:
        cases.append(max(pairs, key=lambda case: len(pairs[case] & missing)))
        missing -= pairs[cases[-1]]
    return [tuple(values[index] for values, index in zip(choices, case, strict=True)) for case in sorted(cases)]
