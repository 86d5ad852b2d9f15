import itertools

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm

from agentflow_env.evaluation.stats import interval, paired_interval, pass_at, standard_error


@pytest.mark.parametrize(("right", "n"), [(0, 1), (0, 30), (1, 30), (12, 30), (30, 30), (171, 300)])
def test_one_episode_a_task_gives_wilsons_interval(right, n):
    theirs = scipy.stats.binomtest(right, n).proportion_ci(method="wilson")
    assert interval([1.0] * right + [0.0] * (n - right)) == pytest.approx(theirs, abs=1e-9)


def test_repeats_are_clustered_by_task():
    rng = np.random.default_rng(0)
    scores = (rng.random((300, 5)) < rng.beta(1, 1, (300, 1))).astype(float)
    fit = sm.OLS(scores.ravel(), np.ones(1500)).fit(
        cov_type="cluster", cov_kwds={"groups": np.repeat(range(300), 5)}, use_t=True
    )
    means = list(scores.mean(1))
    assert standard_error(means) == pytest.approx(fit.bse[0])
    assert interval(means) == pytest.approx(fit.conf_int()[0], abs=5e-4)


def test_other_rewards_and_paired_differences_agree_with_students_t():
    rng = np.random.default_rng(0)
    rewards = rng.normal(5, 2, 20)
    assert interval(list(rewards)) == pytest.approx(
        scipy.stats.ttest_1samp(rewards, 0).confidence_interval()
    )
    old, new = (rng.random((2, 500)) < [[0.4], [0.5]]).astype(float)
    theirs = scipy.stats.ttest_rel(new, old).confidence_interval()
    assert paired_interval(list(new - old)) == pytest.approx(theirs, abs=1e-3)
    assert paired_interval([0.0] * 30)[1] > 0.05


@pytest.mark.parametrize(
    ("n", "repeats", "truth"), [(30, 1, 0.4), (125, 1, 0.9), (30, 8, 0.4), (40, 4, 0.15)]
)
def test_intervals_cover_the_truth_about_95_times_in_100(n, repeats, truth):
    rng, trials = np.random.default_rng(1), 1_000
    chances = rng.beta(truth, 1 - truth, (trials, n))  # Tasks differ widely in difficulty.
    old, new = (rng.binomial(repeats, p) / repeats for p in (chances * 0.8, chances))
    alone = [interval(means.tolist()) for means in new]
    paired = [paired_interval(differences.tolist()) for differences in new - old]
    assert 0.93 <= np.mean([low <= truth <= high for low, high in alone]) <= 0.975
    assert 0.93 <= np.mean([low <= 0.2 * truth <= high for low, high in paired]) <= 0.985


def test_pass_at_k_is_the_share_of_subsets_with_a_right_episode():
    scores = [1, 0, 0.5, 1, 0, 0]
    for k in range(1, 7):
        assert pass_at(k, scores) == pytest.approx(
            np.mean([1 in s for s in itertools.combinations(scores, k)])
        )
