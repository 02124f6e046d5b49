import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.ndimage import gaussian_filter
from skimage import draw

from napari_mrhcp.core import worker
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features import weights
from napari_mrhcp.features.measure import measure
from napari_mrhcp.features.patches import ObjectPatches
from napari_mrhcp.features.reference import describe
from napari_mrhcp.features.spec import NETWORK, FeatureSpec, choose_spec

PLAIN = FeatureSpec(diameter=20)


def scene(zoom=1, pixel_size=None):
    """Dark ellipses on a light ground, some cut by the edge."""
    pixels, outlines = np.full((150 * zoom, 200 * zoom, 3), 200.0), []
    for number, (row, column) in enumerate([(40, 40), (100, 70), (60, 140), (3, 100), (146, 196)]):
        mask = np.zeros(pixels.shape[:2], bool)
        lengths = np.multiply([row, column, 9, 10 + 2 * number], zoom)
        mask[draw.ellipse(*lengths, mask.shape, rotation=number)] = True
        pixels[mask] = 40 + 10 * number, 60, 120
        outlines.append(Outline.of_mask(mask))
    return Plane(gaussian_filter(pixels, (zoom, zoom, 0)).astype(np.uint8), pixel_size), outlines


def column(spec, features, name):
    return features[:, spec.names.index(name)]


def test_the_first_columns_are_the_reference_descriptors():
    (features,) = measure(PLAIN, [scene()])
    assert features.shape == (5, len(set(PLAIN.names)))
    np.testing.assert_allclose(features[:, :19], describe(*scene()), rtol=1e-6)


def test_columns_mean_what_they_are_called():
    features = measure(PLAIN, [scene()])[0][:3]
    np.testing.assert_allclose(column(PLAIN, features, "channel1_core"), [40, 50, 60], atol=2)
    np.testing.assert_allclose(column(PLAIN, features, "channel3_surround"), 200, atol=2)
    np.testing.assert_allclose(column(PLAIN, features, "profile25_relative"), -1, atol=0.05)
    assert (np.diff(column(PLAIN, features, "outline_wave2")) > 0).all()


def test_an_outline_measured_alone_gets_the_same_values():
    plane, outlines = scene()
    outlines += [Outline.of_point(0, 0), Outline.of_box(30, 25, 55, 56)]
    alone = measure(PLAIN, [(plane, []), *((plane, [outline]) for outline in outlines)])
    together = measure(PLAIN, [(plane, outlines * 50)])[0][-len(outlines) :]
    np.testing.assert_allclose(np.concatenate(alone), together, atol=1e-3)


def test_points_boxes_and_crops_are_measured_by_the_object_in_them():
    plane, outlines = scene()
    marks = [Outline.of_point(101, 68), Outline.of_box(*outlines[1].box)]
    crop = Plane(plane.data[75:125, 45:95]), [Outline.of_box(0, 0, 50, 50)]
    features = np.concatenate(measure(PLAIN, [(plane, marks), crop]))
    np.testing.assert_allclose(column(PLAIN, features, "area"), outlines[1].area, rtol=0.2)


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (40, 40, 2), (40, 40, 3), (40, 40, 6)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("spread", [0, 255])
def test_odd_images_and_outlines_give_finite_values(shape, dtype, spread):
    pixels = (np.random.default_rng(0).random(shape) * spread).astype(dtype)
    if dtype == "float32":
        pixels[0, 0] = np.nan
    dot = Outline.of_mask(np.ones((1, 1)))
    sample = Plane(pixels), [dot, Outline.of_point(0, 0), Outline.of_box(0, 0, *shape[:2])]
    for spec in PLAIN, choose_spec("default", [sample], embeddings=False):
        assert np.isfinite(measure(spec, [sample])[0]).all()


def test_grey_and_coloured_images_are_measured_in_one_batch():
    plane, outlines = scene()
    grey = Plane(plane.data[..., 0]), outlines
    np.testing.assert_array_equal(measure(PLAIN, [scene(), grey])[1], measure(PLAIN, [grey])[0])


def test_magnifications_are_compared_in_physical_units():
    spec = PLAIN.model_copy(update={"pixel_size_um": 0.5})
    low, high, unscaled = (
        f[:3] for f in measure(spec, [scene(1, 0.5), scene(3, 0.5 / 3), scene(3)])
    )
    for name in "channel1_scene_mean", "sharpness_coarse":
        np.testing.assert_allclose(column(spec, high, name), column(spec, low, name), 0.03, 0.04)
    assert (column(spec, unscaled, "channel1_scene_mean") < 130).all()


def test_a_huge_lazy_image_is_read_only_near_the_objects():
    class Lazy:
        shape, dtype, pixels_read = (20_000, 20_000), np.dtype("uint16"), 0

        def __getitem__(self, slices):
            window = np.broadcast_to(np.uint16(7), self.shape)[slices]
            Lazy.pixels_read += window.size
            return window

    outlines = [Outline.of_mask(np.ones((30, 30)), at, at) for at in (0, 9_000, 19_970)]
    measure(PLAIN, [(Plane(Lazy()), outlines)])
    assert Lazy.pixels_read < 2_000_000


def test_measuring_can_be_cancelled():
    def cancel(message, share):
        raise Cancelled

    with pytest.raises(Cancelled):
        measure(PLAIN, [scene()], cancel)


def test_the_spec_is_kept_while_it_suits():
    first = choose_spec("default", [scene(1, 0.5)])
    plane, outlines = scene(1, 0.5)
    assert choose_spec("default", [(plane, outlines[:2])], previous=first).key == first.key
    assert choose_spec("default", [scene(3, 0.5 / 3)], previous=first).key == first.key
    assert choose_spec("default", [scene(3, 0.5)], previous=first).crop > 1.5 * first.crop
    assert choose_spec("default", [scene(1, 0.5)], embeddings=False).key != first.key


def test_the_size_of_things_is_found_from_points():
    plane, outlines = scene(3)
    points = [Outline.of_point(*map(round, outline.centre)) for outline in outlines[:3]]
    assert 45 < choose_spec("default", [(plane, points)]).diameter < 90


@pytest.mark.parametrize(("recipe", "samples"), [("best", [scene()]), ("default", [])])
def test_a_spec_needs_a_known_recipe_and_objects(recipe, samples):
    with pytest.raises(MrhcpError):
        choose_spec(recipe, samples)


def test_a_failed_download_says_how_to_go_on(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    worker.stop()
    try:
        with pytest.raises(MrhcpError, match="--no-embeddings"):
            measure(choose_spec("default", [scene()]), [scene()])
    finally:
        worker.stop()


def test_a_network_that_was_downloaded_needs_no_connection(tmp_path, monkeypatch):
    revision = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
    snapshot = tmp_path / f"models--timm--{NETWORK}" / "snapshots" / revision
    snapshot.mkdir(parents=True)
    save_file({"bias": np.ones(2)}, snapshot / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(weights, "hf_hub_download", None)
    assert weights.pretrained_weights(NETWORK)["bias"].tolist() == [1, 1]


def test_embeddings_ignore_turning_and_the_rest_of_the_batch():
    plane, outlines = scene()
    turned = Plane(np.rot90(plane.data))
    spun = Outline.of_mask(np.rot90(outlines[2].window(*plane.specimen)))
    spec = choose_spec("default", [scene()])
    try:
        together, alone, other = measure(spec, [scene(), (plane, outlines[2:3]), (turned, [spun])])
    except MrhcpError as error:
        pytest.skip(str(error))
    np.testing.assert_allclose(alone[0], together[2], atol=1e-4)
    distances = np.linalg.norm((together - other)[:, len(spec.names) :], axis=1)
    assert distances.argmin() == 2


@pytest.mark.parametrize("channels", [None, (0,)])
def test_embeddings_are_timms_and_in_8_bits_close_to_them(channels):
    plane, outlines = scene()
    grain = np.random.default_rng(0).integers(0, 30, plane.data.shape, np.uint8)
    sample = Plane(plane.data + grain, channels=channels), outlines
    spec = choose_spec("default", [sample])
    saved_earlier = FeatureSpec.model_validate(spec.model_dump(exclude={"eight_bit"}))
    try:
        rounded, exact = (
            measure(each, [sample])[0][:, len(spec.names) :] for each in (spec, saved_earlier)
        )
    except MrhcpError as error:
        pytest.skip(str(error))
    views = ObjectPatches(spec, *sample).views()
    expected = worker.run("tests.features.peer:embed", spec.network, *views)
    np.testing.assert_allclose(exact, expected, atol=2e-3)
    assert 0 < np.linalg.norm(rounded - expected) < 0.1 * np.linalg.norm(expected)


def test_a_networks_first_input_runs_alone():
    results = worker.run("tests.features.peer:doubled_on_streams", 3)
    assert results == [(0, True), (2, False), (4, False)]
