import numpy as np

from threshgrid.tasks.judge.answers import shortest_between


def test_a_short_threshold_flags_the_same_rows():
    random = np.random.default_rng(0)
    for scale in (1e-9, 1, 1e7):
        scores = np.sort(random.normal(size=300).astype(np.float32) * scale).astype(float)
        for place in range(1, len(scores)):
            cut = shortest_between(scores[place - 1], scores[place])
            assert (scores >= float(repr(cut))).sum() == len(scores) - place
    assert shortest_between(0.0229, 0.02296875) == 0.02296
    assert shortest_between(0.1, 0.3) == 0.3
    assert shortest_between(1, np.nextafter(1, 2)) > 1
