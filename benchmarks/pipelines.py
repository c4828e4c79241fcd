"""Random pipelines on Gaussian noise: how many give a wrong answer, and how many are refused.

`python -m benchmarks.pipelines [COUNT] [FIRST]` prints each that is not right. The aim is at most
1% wrong, and at most 15% refused. 300 take about ten minutes.
"""

import sys
from collections import Counter

import numpy as np

from properties.pipelines import STEPS, judge


def steps_of(seed):
    rng = np.random.default_rng([seed, 1])
    return rng.choice(STEPS, rng.integers(1, 5), replace=False).tolist()


def main(count=300, first=0):
    verdicts = []
    for seed in range(first, first + count):
        verdicts.append(verdict := judge(steps_of(seed), seed))
        if verdict.outcome != "right" or verdict.ratio > 1.25:
            print(seed, verdict.outcome, verdict.detail[:150], flush=True)
    tally = Counter(verdict.outcome for verdict in verdicts)
    ratios = np.nanquantile([verdict.ratio for verdict in verdicts], [0, 0.05, 0.5, 0.95, 1])
    print(f"Of {count}: {tally['wrong']} wrong, {tally['refused']} refused.")
    print("σ_MF over the least possible (least, 5%, median, 95%, most):", ratios.round(2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
