from prefixwatch.prefix.cache import Cache

MEGABYTE = 2**20


def filled(cache, keys, per_job=10, **options):
    for key in keys:
        cache[key] = b"x" * 10_000
        if key % per_job == 0:
            cache.age(**options)
    cache.age(**options)
    return cache


def test_what_is_not_used_is_evicted_and_what_is_used_stays():
    cache = Cache(100, 20, len)
    for key in range(1, 200):
        cache[key] = b"x"
        assert cache[1] == b"x"
        cache.age()
    assert (cache[2], cache[199]) == (None, b"x")
    assert len(cache.everything()) <= 42


def test_it_grows_when_evicted_keys_are_asked_for_again():
    cache, misses = Cache(100, 50, len), []
    for _ in range(12):
        misses.append(0)
        for key in range(1000):
            if cache[key] is None:
                cache[key] = b"x"
                misses[-1] += 1
            cache.age()
    assert misses[1] > 900
    assert misses[-1] == 0


def test_large_values_are_bounded_in_bytes():
    cache = filled(Cache(1, 10**6, len), range(2000), keep_all_that_fits=True)
    assert MEGABYTE / 3 < sum(map(len, cache.everything().values())) <= MEGABYTE


def test_one_large_job_leaves_only_its_newest_items():
    cache = filled(Cache(1, 10**6, len), range(1, 2000), per_job=10**6)
    assert sum(map(len, cache.everything().values())) <= MEGABYTE
    assert (cache[1], len(cache[1999])) == (None, 10_000)


def test_it_shrinks_after_a_fault():
    cache = filled(Cache(100, 20, len), range(1000), keep_all_that_fits=True)
    assert len(cache.everything()) == 1000
    assert len(filled(cache, range(1000, 1100)).everything()) <= 60
