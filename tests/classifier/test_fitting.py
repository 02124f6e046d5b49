from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from scipy.special import softmax
from sklearn.covariance import ledoit_wolf

from napari_mrhcp.classifier.blend import Blend
from napari_mrhcp.classifier.field import Field
from napari_mrhcp.classifier.fitting import fit
from napari_mrhcp.classifier.model import Model
from napari_mrhcp.classifier.prototypes import Prototypes
from napari_mrhcp.conformal.calibration import Goal, calibrate
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.scores import Scores
from napari_mrhcp.features.spec import FeatureSpec

GROUPS = (0, 0, 1)
SPECS = {recipe: FeatureSpec(recipe=recipe, pixel_size_um=1) for recipe in ("default", "reference")}
recipes = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


def field(seed, spec=SPECS["default"], count=60, signal=2.5, **changes):
    """Synthetic features: noise, with one column raised for each class."""
    random = np.random.default_rng(seed)
    targets = random.permutation(np.arange(count) % 3)
    features = random.normal(20, 1, (count, spec.width))
    features[np.arange(count), 5 + targets] += signal
    made = Field(
        key=f"image{seed}",
        unit=f"image{seed}",
        shape=(100, 100),
        pixel_size_um=1.0,
        centres=random.uniform(0, 100, (count, 2)),
        features=features.astype(np.float32),
        detector=np.full((count, 2), np.nan, np.float32),
        draw=random.random(count, np.float32),
        targets=targets,
        calibrates=np.ones(count, bool),
        familiar=True,
        load=None,
    )
    return replace(made, **changes)


def judged(model, fields):
    return Scores.join(model.score(fields)), np.concatenate([each.targets for each in fields])


def accuracy(model, fields):
    scores, truth = judged(model, fields)
    return np.mean(scores.probabilities.argmax(axis=1) == truth)


@pytest.fixture(scope="module")
def known():
    return [field(seed) for seed in range(15)]


@pytest.fixture(scope="module")
def model(known):
    return fit(known, GROUPS, SPECS["default"])


def test_the_promise_holds_on_new_images(model, known):
    scores, truth = judged(model, known)
    assert scores.held_out.all() and not model.by_regions
    calibration = calibrate(scores, truth, np.arange(15).repeat(60), model.scoring, Goal())
    scores, truth = judged(model, [field(seed) for seed in range(100, 160)])
    sets, accepted = calibration.apply(scores)
    assert accepted.mean() > 0.75
    assert np.mean(sets.argmax(axis=1)[accepted] != truth[accepted]) < 0.055


@recipes
@pytest.mark.parametrize("images", [1, 2, 6])
def test_held_out_scores_know_nothing_of_their_own_labels(spec, images):
    fields = [field(seed, spec, count=360 // images, signal=0) for seed in range(images)]
    model = fit(fields, GROUPS, spec)
    scores, truth = judged(model, fields)
    right = (scores.probabilities.argmax(axis=1) == truth)[scores.held_out]
    assert len(right) >= 50 and right.mean() < 0.47
    assert model.by_regions == (images < 3)


def test_a_subjects_images_share_a_fold_even_if_it_is_renamed_or_gains_one():
    fields = [field(seed, unit=f"subject{seed // 2}") for seed in range(10)]
    folds = fit(fields, GROUPS, SPECS["default"]).ensemble.folds
    first, second, *_ = assigned = [folds.assign(each)[0] for each in fields]
    assert assigned[::2] == assigned[1::2] and len(set(assigned)) == 5
    assert folds.assign(field(0, unit="renamed"))[0] == first
    assert folds.assign(field(99, unit="subject0"))[0] == second


def test_the_reference_splits_three_ways_and_tunes_on_the_detector():
    spec = SPECS["reference"]
    fields = [field(seed, spec, count=90, signal=1) for seed in range(5)]
    knowing = [
        replace(f, detector=np.eye(2, dtype="f4")[np.take(GROUPS, f.targets)]) for f in fields
    ]
    model = fit(knowing, GROUPS, spec)
    assert sorted(scores.held_out.mean() for scores in model.score(fields)) == [0, 0, 0, 0, 1]
    assert model.scoring.eta > 0 and all(0 < alpha <= 0.1 for alpha in model.alphas)


@recipes
@pytest.mark.parametrize("spread", [1, 0], ids=["apart", "together"])
def test_four_labels_give_suggestions(spec, spread):
    full = field(0, spec, signal=0)
    full.features[:, :19] += 4 * full.targets[:, None]
    few = np.full(len(full), -1)
    for label in 0, 2:
        few[np.flatnonzero(full.targets == label)[:2]] = label
    start = replace(full, targets=few, centres=full.centres * spread)
    (scores,) = fit([start], GROUPS, spec).score([start])
    guesses = scores.probabilities.argmax(axis=1)
    assert np.mean((guesses == full.targets)[full.targets != 1]) > 0.85
    assert 1 not in guesses
    assert spread or not scores.held_out.any()


def test_classes_with_one_example_or_none_are_borne(known):
    targets = known[0].targets.copy()
    targets[0] = 3
    model = fit(
        [replace(known[0], targets=targets), *known[1:5]], (*GROUPS, 1, 1), SPECS["default"]
    )
    scores, _ = judged(model, known)
    np.testing.assert_allclose(scores.probabilities.sum(axis=1), 1, rtol=1e-5)
    assert scores.probabilities[:, 4].mean() < 0.05 and (scores.morphology[:, 3:] == 1).all()


def test_images_of_one_object_each():
    fields = [field(seed, count=3, signal=5) for seed in range(150)]
    rows = ("centres", "features", "detector", "draw", "targets", "calibrates")
    fields = [replace(f, **{name: getattr(f, name)[:1] for name in rows}) for f in fields]
    assert accuracy(fit(fields[:100], GROUPS, SPECS["default"]), fields[100:]) > 0.85


@pytest.mark.parametrize("targets", [[-1] * 6, [0] * 6, [0, 0, 0, 1, 2, -1]])
def test_too_few_labels_are_refused(targets):
    with pytest.raises(MrhcpError, match="Too few labels"):
        fit([field(0, count=6, targets=np.array(targets))], GROUPS, SPECS["default"])


def test_training_is_repeatable_and_can_be_cancelled(model, known):
    again = fit(known, GROUPS, SPECS["default"])
    np.testing.assert_array_equal(*(judged(m, known)[0].probabilities for m in (model, again)))
    calls = []

    def cancel(message, share):
        calls.append(share)
        if len(calls) > 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        fit(known, GROUPS, SPECS["default"], progress=cancel)


def test_some_rows_score_as_they_do_among_all(model):
    fields = [field(50, count=400), field(51, count=0), field(3)]
    rows = [np.array([399, 7]), np.array([], int), np.array([5])]
    for whole, part, own in zip(
        model.score(fields), model.score(fields, rows=rows), rows, strict=True
    ):
        np.testing.assert_allclose(part.probabilities, whole.probabilities[own], atol=1e-4)


def test_an_instance_unlike_its_likeliest_class_is_doubted(model):
    new = field(80, signal=4)
    new.features[:5, 17] += 15
    (scores,) = model.score([new])
    assert (scores.probabilities.argmax(axis=1) == new.targets)[:5].all()
    assert scores.probabilities[:5].max() < 0.7 < np.median(scores.probabilities[5:].max(axis=1))


def test_sizes_are_compared_in_physical_units(model):
    usual = field(60)
    magnified = replace(
        usual, pixel_size_um=0.5, centres=usual.centres * 2, features=usual.features.copy()
    )
    magnified.features[:, :5] *= (4, 2, 2, 2, 2)
    first, second = model.score([usual, magnified])
    np.testing.assert_allclose(first.probabilities, second.probabilities, atol=1e-4)
    assert model.familiarity([magnified])[0].reason == ""
    assert "larger" in model.familiarity([replace(magnified, pixel_size_um=None)])[0].reason


def test_a_saved_model_scores_alike_and_names_nobody(model, known, tmp_path):
    model.save(tmp_path / "model")
    loaded, fields = Model.load(tmp_path / "model"), [known[0], field(70)]
    np.testing.assert_allclose(
        *(judged(m, fields)[0].probabilities for m in (model, loaded)), atol=1e-6
    )
    np.testing.assert_array_equal(model.embed(known[0]), loaded.embed(known[0]))
    assert "image3" not in (tmp_path / "model" / "model.json").read_text()


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("model.json", lambda data: data[:100]),
        ("model.json", lambda data: data.replace(b'"channels":3', b'"channels":4')),
        ("model.json", lambda data: data.replace(b'"format":1', b'"format":2')),
        ("arrays.npz", lambda data: data[:5000] + bytes(100) + data[5100:]),
        ("trees-*.txt", lambda data: data.replace(b"num_leaves=", b"num_leaves=9")),
    ],
)
def test_a_damaged_model_is_refused(model, tmp_path, pattern, damage):
    model.save(tmp_path / "model")
    file = min((tmp_path / "model").glob(pattern))
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(MrhcpError, match="damaged"):
        Model.load(tmp_path / "model")


def test_the_morphology_score_is_a_scaled_mahalanobis_distance():
    values = np.random.default_rng(0).normal(size=(300, 3)) @ [[9, 1, 0], [0, 1, 0], [3, 0, 40]]
    standard = values / values.std(axis=0)
    precision = np.linalg.inv(ledoit_wolf(standard)[0])
    squares = (
        np.array([mahalanobis(row, standard.mean(axis=0), precision) for row in standard]) ** 2
    )
    found = Prototypes.fit(values, np.zeros(300, int), 1).distances(values)[:, 0]
    np.testing.assert_allclose(found, squares / np.percentile(squares, 95), atol=0.01)


def test_the_blend_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (5000, 4))
    targets = random.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    blend = Blend.fit(3 * logits[None], targets, np.arange(5000))
    assert blend.weights == pytest.approx([1 / 3], rel=0.06)
