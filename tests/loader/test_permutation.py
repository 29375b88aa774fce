"""The shuffle is a permutation, and a uniform one. All keys are fixed, so nothing is flaky."""

import collections
import math

import numpy as np
import pytest
from scipy import stats

from tfrio._core import Permutation
from tfrio._keys import derive_key

LARGE = [65_537, 2**17, 1_000_003, 10**9, 2**63 - 1]


def draws(size, places, count):
    places = np.asarray(places, np.int64)
    return np.array([Permutation(size, derive_key(n)).take(places) for n in range(count)])


def assert_uniform(counts):
    assert 1e-4 < stats.chisquare(np.ravel(counts)).pvalue < 1 - 1e-4


def pair_counts(first, second, size, buckets):
    first, second = ((items / size * buckets).astype(int) for items in (first, second))
    return np.bincount(first * buckets + second, minlength=buckets**2)


@pytest.mark.parametrize(
    "size", [0, 1, 2, 3, 255, 65_535, 65_536, 65_537, 2**17, 2**17 + 1, 999_983]
)
def test_every_item_comes_once(size):
    places = np.arange(size)
    for key in (0, 1, 2**64 - 1):
        assert np.array_equal(np.sort(Permutation(size, key).take(places)), places)


@pytest.mark.parametrize("size", [2**32 + 1, 2**62, 2**63 - 1])
def test_huge_sizes_stay_in_range_without_repeats(size):
    items = Permutation(size, 5).take(np.r_[0:50_000, size - 1 - np.arange(50_000)])
    assert len(np.unique(items)) == 100_000
    assert 0 <= items.min() < size // 1000 < size - size // 1000 < items.max() < size


@pytest.mark.parametrize("size", [10, 100_000])
def test_an_item_does_not_depend_on_what_is_asked_with_it(size):
    permutation = Permutation(size, 9)
    places = np.random.default_rng(0).integers(size, size=1000)
    one_by_one = [permutation.take(places[i : i + 1])[0] for i in range(len(places))]
    assert permutation.take(places).tolist() == one_by_one


@pytest.mark.parametrize("size", [10, 100_000])
def test_places_out_of_range_are_refused(size):
    for place in (-1, size):
        with pytest.raises(IndexError):
            Permutation(size, 0).take(np.array([0, place]))
    with pytest.raises(ValueError, match="negative"):
        Permutation(-size, 0)


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_all_orders_of_a_few_items_are_equally_likely(size):
    counts = collections.Counter(map(bytes, draws(size, range(size), 12_000)))
    assert len(counts) == math.factorial(size)
    assert_uniform(list(counts.values()))


@pytest.mark.parametrize("size", [10, 100, 1000])
def test_each_item_is_equally_likely_at_a_place(size):
    for items in draws(size, [0, size // 2, size - 1], 10_000).T:
        assert_uniform(np.bincount(items, minlength=size))


@pytest.mark.parametrize("size", LARGE)
def test_two_places_are_independent_across_keys(size):
    first, *others = draws(size, [0, 1, 512, size - 1], 10_000).T
    for other in others:
        assert_uniform(pair_counts(first, other, size, 16))
        assert_uniform(np.bincount(first % 16 * 16 + other % 16))


@pytest.mark.parametrize("size", [65_536, *LARGE])
def test_neighbours_in_one_order_are_independent(size):
    items = Permutation(size, 1).take(np.arange(65_536))
    assert_uniform(pair_counts(items[::2], items[1::2], size, 32))


@pytest.mark.parametrize("gap", [1, 512])
def test_the_smallest_network_keeps_no_trace_of_the_gap_between_places(gap):
    """Too few rounds show here first: places that share a half keep their difference."""
    size = 65_537
    items = draws(size, range(size), 60)
    assert_uniform(np.bincount(((items[:, gap:] - items[:, :-gap]) % size).ravel())[1:])
