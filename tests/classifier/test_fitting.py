from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from scipy.special import softmax
from sklearn import kernel_ridge
from sklearn.covariance import ledoit_wolf
from sklearn.model_selection import cross_val_predict

from napari_mrhcp.classifier.blend import Blend
from napari_mrhcp.classifier.features import Features, ImageInfo
from napari_mrhcp.classifier.kernel import KernelRidge
from napari_mrhcp.classifier.model import Model, model_class
from napari_mrhcp.classifier.prototypes import Prototypes
from napari_mrhcp.classifier.study_model import StudyModel, encode
from napari_mrhcp.classifier.training_set import TrainingSet
from napari_mrhcp.conformal.acceptance import accept
from napari_mrhcp.conformal.calibration import Goal, calibrate_forecast
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.features.spec import FeatureSpec

GROUPS = (0, 0, 1)
SPECS = {recipe: FeatureSpec(recipe=recipe, pixel_size_um=1) for recipe in ("default", "reference")}
recipes = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


def synthetic(seeds, spec=SPECS["default"], count=60, signal=2.5, unit="image{}".format):
    """Features and classes of an image for each seed: noise, with one column raised by class."""
    random, total = np.random.default_rng(list(seeds)), count * len(seeds)
    y = random.permutation(np.arange(total) % 3)
    values = random.normal(20, 1, (total, spec.width)).astype(np.float32)
    values[np.arange(total), 5 + y] += signal
    images = [ImageInfo(f"image{n}", unit(n), (100, 100), 1.0, count, True, None) for n in seeds]
    centres, ties = random.uniform(0, 100, (total, 2)), random.random(total, np.float32)
    detector, confidence = np.full((total, 2), np.nan, "f4"), np.full((total, 1), 0.5, "f4")
    return Features(spec, images, values, centres, detector, confidence, ties), y


def fit(features, y, groups=GROUPS, **options):
    return model_class(features.spec.recipe).fit(features, y, groups, **options)


@pytest.fixture(scope="module")
def known():
    return synthetic(range(15))


@pytest.fixture(scope="module")
def model(known):
    return fit(*known)


def test_the_forecast_holds_on_new_images(model, known):
    predictions = model.predict(known[0])
    assert predictions.held_out.all() and model.folds.level == "unit"
    calibration = calibrate_forecast(predictions, known[1], known[0].image, model.scoring, Goal())
    new, truth = synthetic(range(100, 160))
    found = accept(calibration, model.predict(new))
    assert found.accepted.mean() > 0.75
    assert np.mean((found.sets.argmax(axis=1) != truth)[found.accepted]) < 0.06


@recipes
@pytest.mark.parametrize("images", [1, 2, 6])
def test_held_out_predictions_know_nothing_of_their_own_labels(spec, images):
    features, truth = synthetic(range(images), spec, count=360 // images, signal=0)
    model = fit(features, truth)
    found = model.predict(features)
    right = (found.probabilities.argmax(axis=1) == truth)[found.held_out]
    assert len(right) >= 50 and right.mean() < 0.47
    assert (model.folds.level == "region") == (images < 3)


def test_a_subjects_images_share_a_fold_even_if_it_is_renamed_or_gains_one():
    features, y = synthetic(range(10), unit=lambda n: f"subject{n // 2}")
    folds = fit(features, y).folds
    assigned = folds.assign(features)[::60].tolist()
    assert assigned[::2] == assigned[1::2] and len(set(assigned)) == 5
    assert folds.assign(synthetic([0], unit=lambda n: "renamed")[0])[0] == assigned[0]
    assert folds.assign(synthetic([99], unit=lambda n: "subject0")[0])[0] == assigned[0]


def test_the_reference_splits_three_ways_and_tunes_on_the_detector():
    features, y = synthetic(range(5), SPECS["reference"], count=90, signal=1)
    model = fit(replace(features, detector=np.eye(2, dtype="f4")[np.take(GROUPS, y)]), y)
    assert sorted(model.predict(features).held_out.reshape(5, -1).mean(axis=1)) == [0, 0, 0, 0, 1]
    assert model.scoring.eta > 0 and all(0 < alpha <= 0.1 for alpha in model.alphas)


@recipes
@pytest.mark.parametrize("spread", [1, 0], ids=["apart", "together"])
def test_four_labels_give_suggestions(spec, spread):
    features, truth = synthetic([0], spec, signal=0)
    features.values[:, :19] += 4 * truth[:, None]
    features, few = replace(features, centres=features.centres * spread), np.full(len(truth), -1)
    for label in 0, 2:
        few[np.flatnonzero(truth == label)[:2]] = label
    found = fit(features, few).predict(features)
    guesses = found.probabilities.argmax(axis=1)
    assert np.mean((guesses == truth)[truth != 1]) > 0.85
    assert 1 not in guesses
    assert spread or not found.held_out.any()


def test_classes_with_one_example_or_none_are_borne(known):
    features, y = synthetic(range(5))
    y[0] = 3
    found = fit(features, y, (*GROUPS, 1, 1)).predict(known[0])
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1, rtol=1e-5)
    assert found.probabilities[:, 4].mean() < 0.05 and (found.morphology[:, 3:] == 1).all()


def test_images_of_one_object_each():
    model = fit(*synthetic(range(100), count=1, signal=5))
    new, truth = synthetic(range(100, 150), count=1, signal=5)
    assert np.mean(model.predict(new).probabilities.argmax(axis=1) == truth) > 0.85


def test_training_is_repeatable_and_can_be_cancelled(model, known):
    again = fit(*known)
    np.testing.assert_array_equal(*(m.predict(known[0]).probabilities for m in (model, again)))

    def cancel(message, share):
        raise Cancelled

    with pytest.raises(Cancelled):
        fit(*known, progress=cancel)


def test_an_instance_unlike_its_likeliest_class_is_doubted(model):
    new, truth = synthetic([80], signal=4)
    new.values[:5, 17] += 15
    p = model.predict(new).probabilities
    assert (p.argmax(axis=1) == truth)[:5].all()
    assert p[:5].max() < 0.7 < np.median(p[5:].max(axis=1))


def test_sizes_are_compared_in_physical_units(model):
    usual, _ = synthetic([60])
    values, [image] = usual.values.copy(), usual.images
    values[:, :5] *= (4, 2, 2, 2, 2)
    magnified, unknown = (
        replace(
            usual,
            images=[image._replace(pixel_size_um=size)],
            centres=usual.centres * 2,
            values=values,
        )
        for size in (0.5, None)
    )
    first, second = (model.predict(each).probabilities for each in (usual, magnified))
    np.testing.assert_allclose(first, second, atol=1e-4)
    assert model.why_unfamiliar(magnified) == [""]
    assert "larger" in model.why_unfamiliar(unknown)[0]


def test_a_saved_model_predicts_alike_and_names_nobody(model, known, tmp_path):
    model.save(tmp_path / "model")
    loaded, (features, _) = Model.load(tmp_path / "model"), synthetic([0, 70])
    np.testing.assert_allclose(
        *(m.predict(features).probabilities for m in (model, loaded)), atol=1e-6
    )
    np.testing.assert_array_equal(model.embed(features), loaded.embed(features))
    assert "image3" not in (tmp_path / "model" / "model.json").read_text()


def test_kernel_ridge_and_its_leave_one_out_equal_scikit_learns():
    rng = np.random.default_rng(0)
    values, y = rng.normal(size=(40, 5)).astype(np.float16).astype("f4"), rng.integers(3, size=40)
    ours, left_out = KernelRidge.fit(TrainingSet(y, 0 * y, 3), values)
    targets = 8 * np.eye(3)[y] - ours.bias
    peer = kernel_ridge.KernelRidge(0.1, kernel="rbf", gamma=ours.gamma)
    expected = peer.fit(values, targets).predict(values + 0.3) + ours.bias
    np.testing.assert_allclose(ours.logits(values + np.float32(0.3)), expected, atol=1e-2)
    expected = cross_val_predict(peer, values, targets, cv=40) + ours.bias
    np.testing.assert_allclose(left_out, expected, atol=1e-2)


def test_the_preferred_examples_are_the_last_to_leave_the_support():
    rng = np.random.default_rng(0)
    values, y = np.arange(3200, dtype="f4")[:, None] % 2048, rng.integers(3, size=3200)
    values[3000:] += 0.5 - values[3000:].min()
    support = KernelRidge.fit(TrainingSet(y, 0 * y, 3), values, np.arange(3200) >= 3000)[0].support
    assert len(support) == 3000
    assert np.isin(values[3000:], support).all()


def test_the_study_model_learns_from_neighbours_and_not_from_a_rows_own_label(model):
    """The features are noise. Each image holds one class, but for some labels that are wrong."""
    features, _ = synthetic(range(6), count=100, signal=0)
    encoded, truth = encode(features, model.inputs), features.image % 3
    rows = np.arange(0, 600, 2)
    y = np.where(rows % 50, truth[rows], (truth[rows] + 1) % 3)
    labelled = {name: column[rows] for name, column in encoded.items()}
    found = StudyModel.fit(labelled, y, encoded, (model.spec, model.inputs, model.compact), GROUPS)
    predicted = found.predict(features).probabilities.argmax(axis=1)
    assert np.mean((predicted == truth)[1::2]) > 0.5
    assert np.mean((predicted[rows] == y)[rows % 50 == 0]) < 0.5


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("model.json", lambda data: data[:100]),
        ("model.json", lambda data: data.replace(b'"channels":3', b'"channels":4')),
        ("model.json", lambda data: data.replace(b'"format":2', b'"format":3')),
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
