import numpy as np
import pytest

import geoknn as gk

pytestmark = pytest.mark.filterwarnings("ignore:The pattern")


@pytest.fixture(scope="module")
def blocks(town):
    """8 by 8 districts of 16 blocks each, with an income, a useless guide and a trend."""
    rng = np.random.default_rng(0)
    x, y = (np.mgrid[:32, :32].reshape(2, -1) + 0.5) * 250
    owner = (x // 1000 * 8 + y // 1000).astype(int)
    income = np.exp(10 + rng.normal(0, 0.6, 64)[owner] + rng.normal(0, 0.2, len(x)))
    return town.points(x, y, owner=owner, income=income, dice=rng.random(len(x)), trend=x / 8000)


def fit(town, blocks, truth, **options):
    means = blocks.assign(truth=truth).groupby("owner").mean()
    districts = town.frame(town.grid(8), income=means["income"], dice=means["dice"])
    return gk.Smoother(**options).fit(districts, means["truth"])


@pytest.mark.parametrize("preserve_means", [True, False])
@pytest.mark.parametrize(("shape", "per"), [(np.log, "log"), (lambda x: x / 20_000, "unit")])
def test_a_guide_sharpens_the_values(town, blocks, shape, per, preserve_means):
    truth = shape(blocks["income"]) + blocks["trend"]
    guided = fit(town, blocks, truth, guides=["income", "dice"], preserve_means=preserve_means)
    plain = fit(town, blocks, truth, preserve_means=preserve_means)
    assert np.std(guided.predict(blocks) - truth) < 0.4 * np.std(plain.predict(blocks) - truth)
    learnt = guided.guides_.loc[("truth", "income")]
    assert learnt["per"] == per
    assert learnt["rate"] == pytest.approx(1 if per == "log" else 1 / 20_000, rel=0.05)


def test_a_guide_that_levels_off_gets_a_lower_power(town, blocks):
    near = blocks.assign(income=blocks["income"] ** 0.5)
    guided = fit(town, near, -100 / near["income"], guides="income")
    assert guided.guides_["per"].tolist() == ["power -1"]


def test_a_weak_guide_is_not_followed_far_beyond_what_was_seen(town, blocks):
    noise = np.random.default_rng(1).normal(0, 1, 64)[blocks["owner"]]
    guided = fit(town, blocks, blocks["income"] / 20_000 + noise, guides="income")
    rich, richer = guided.predict(blocks.iloc[[0, 0]].assign(income=[1e7, 1e9]))
    assert richer - rich < 0.5


def test_a_linear_guide_keeps_the_means(town, blocks, miss):
    truth = blocks["income"] / 20_000 + blocks["trend"]
    ours = blocks.assign(value=fit(town, blocks, truth, guides="income").predict(blocks))
    means = ours.assign(truth=truth).groupby("owner").mean()
    assert miss(means["value"], means["truth"]) < 0.01


def test_a_useless_or_missing_guide_leaves_the_surface(town, blocks):
    truth = np.log(blocks["income"])
    plain = fit(town, blocks, truth).predict(blocks)
    assert fit(town, blocks, truth, guides="dice").predict(blocks) == pytest.approx(plain, abs=0.02)
    guided = fit(town, blocks, truth, guides="income")
    np.testing.assert_array_equal(guided.predict(blocks.assign(income=np.nan)), plain)
    with pytest.raises(gk.InputError, match="'income' in the points, where it is needed"):
        guided.predict(blocks.drop(columns="income"))


def test_guided_shares_stay_within_their_bounds(town, blocks):
    guided = fit(town, blocks, blocks["income"] / 2e5, guides="income")
    assert guided.predict(blocks[:2].assign(income=[-1e9, 1e9])).tolist() == [0, 1]


def test_guides_of_target_polygons_move_parts_of_districts_only(town, blocks):
    guided = fit(town, blocks, blocks["income"] / 20_000, guides="income")
    part, whole = (0, 0, 500, 500), (0, 0, 1000, 1000)
    found = guided.aggregate(town.boxes(part, part, whole, income=[20_000, 60_000, 60_000]))
    figure = guided.variables_[0].published[0]
    assert found["value"].tolist() == pytest.approx([1, 3, figure], abs=0.03)


@pytest.mark.parametrize("as_polygons", [True, False])
def test_a_guide_on_the_support_shapes_the_grid_and_keeps_the_figures(
    town, blocks, read_over, miss, as_polygons
):
    truth = np.log(blocks["income"]) + blocks["trend"]
    support = town.frame(town.grid(32, 250), income=blocks["income"]) if as_polygons else blocks
    districts, means = town.frame(town.grid(8)), truth.groupby(blocks["owner"]).mean()
    guided = gk.Smoother(support=support, guides="income").fit(districts, means)
    plain = gk.Smoother().fit(districts, means)

    def error(smoother):
        return np.std(smoother.surface(cell_m=250).values[::-1].T.ravel() - truth)

    assert error(guided) < 0.3 * error(plain)
    at_blocks = guided.predict(blocks[["lat", "lon"]])
    kept = np.bincount(blocks["owner"], at_blocks) / 16
    assert miss(read_over(guided, districts).mean(axis=1) if as_polygons else kept, means) < 0.01
