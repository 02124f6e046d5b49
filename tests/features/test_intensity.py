import csv

import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.features.measure import measure
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.features.reference import describe
from napari_mrhcp.features.spec import FeatureSpec, choose_spec
from napari_mrhcp.store import decisions, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.project import workspace_of
from tests.features.test_measure import column, scene

TAXONOMY = Taxonomy.of({"Cell": ["Dim", "Bright"]})
MIXED, CONTROL = (400, 4000), (400, 400)


def cells(levels, seed=0, background=100, radius=7, step=24, side=8, noise=8):
    """16-bit discs on a grid, which take the two levels in turn."""
    rng = np.random.default_rng(seed)
    pixels, outlines = np.full((side * step, side * step), float(background)), []
    for place in range(side * side):
        disc = np.hypot(*np.mgrid[-10:11, -10:11]) <= radius * rng.uniform(0.9, 1.1)
        outlines.append(Outline.of_mask(disc, *(step * n + 1 for n in divmod(place, side))))
        pixels[outlines[-1].slices][outlines[-1].mask] = levels[place % 2] * rng.normal(1, 0.02)
    return rng.normal(pixels, noise).round().astype(np.uint16), outlines


def sample(drawn, convert=lambda pixels: pixels):
    return Plane(convert(drawn[0])), drawn[1]


def fitted(*samples, previous=None):
    return choose_spec("default", samples, embeddings=False, previous=previous)


def means(spec, one, name="intensity_mean"):
    values = column(spec, measure(spec, [one])[0], name)
    return np.array([values[::2].mean(), values[1::2].mean()])


CONVERSIONS = {
    "16-bit": lambda pixels: pixels,
    "float": lambda pixels: (pixels / 65535).astype(np.float32),
    "tiny": lambda pixels: pixels * 1e-12,
    "background subtracted": lambda pixels: pixels - 100.0,
    "signed": lambda pixels: (pixels - 32768.0).astype(np.int16),
    "camera offset": lambda pixels: pixels + np.uint16(5000),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
@pytest.mark.parametrize(
    "layout", [{}, {"radius": 1.2, "step": 250, "side": 4}], ids=["cells", "spots"]
)
def test_dim_objects_stay_dim_in_an_image_with_no_bright_ones(convert, layout):
    mixed, control = (sample(cells(levels, **layout), convert) for levels in (MIXED, CONTROL))
    spec = fitted(mixed)
    dim, bright = means(spec, mixed)
    assert 10 < dim < bright - 100
    np.testing.assert_allclose(means(spec, control), dim, atol=3)
    assert not spec.why_incomparable(control[0])


def test_each_channel_has_its_own_scale():
    def stack(first, second):
        (one, outlines), (two, _) = cells(first), cells(second)
        return Plane(np.dstack([one, 0 * one, two]), channels=(0, 2)), outlines

    mixed = stack((30_000, 30_000), (200, 600))
    spec = fitted(mixed)
    dim, bright = means(spec, mixed, "channel2_core")
    assert dim < bright - 50
    control = means(spec, stack((30_000, 30_000), (200, 200)), "channel2_core")
    np.testing.assert_allclose(control, dim, atol=3)


def test_on_a_bright_background_exposure_is_removed_and_contrast_is_kept():
    def exposed(levels, gain):
        return sample(cells(levels, background=3000), lambda pixels: (pixels * gain).astype("u2"))

    spec = fitted(exposed((800, 2400), 1))
    dark, pale = means(spec, exposed((800, 2400), 1))
    assert dark < pale - 100
    for gain in 0.4, 3:
        np.testing.assert_allclose(means(spec, exposed((800, 2400), gain)), [dark, pale], atol=1)
        np.testing.assert_allclose(means(spec, exposed((2400, 2400), gain)), pale, atol=3)
        assert not spec.why_incomparable(exposed((800, 2400), gain)[0])
    assert "exposure" in spec.why_incomparable(exposed((800, 2400), 0.1)[0])


@pytest.mark.parametrize("offsets", [(0, 300, 900, 1500, 2500, 4000), (-2900,)], ids=str)
def test_where_zero_is_not_black_offsets_are_removed_too(offsets):
    def detected(levels, offset, gain=1):
        return sample(cells(levels, background=3000, noise=60), lambda p: p * float(gain) + offset)

    spec = fitted(*(detected((800, 2400), offset) for offset in offsets))
    dark, pale = means(spec, detected((800, 2400), 0))
    assert dark < pale - 100
    np.testing.assert_allclose(means(spec, detected((800, 2400), 9000, 0.5)), [dark, pale], atol=1)
    assert (abs(means(spec, detected((2400, 2400), 500)) - pale) < (pale - dark) / 3).all()


def test_pale_controls_among_the_training_images_are_not_taken_for_offsets():
    darkest = 800, 2400, 900, 2300, 1500, 2400, 700, 2000
    samples = [sample(cells((n, 2400), n, background=3000, noise=60)) for n in darkest]
    spec = fitted(*samples)
    assert np.ptp([means(spec, each)[1] for each in samples]) < 4


def test_another_bit_depth_is_made_to_match_or_else_named():
    plane, outlines = scene()
    deeper = Plane(plane.data * np.uint16(13)), outlines
    spec = fitted(scene())
    np.testing.assert_array_equal(*measure(spec, [scene(), deeper]))
    assert not spec.why_incomparable(deeper[0])

    deep, shallow = sample(cells(MIXED)), sample(cells(MIXED), lambda p: (p // 20).astype("u1"))
    assert "bit depth" in fitted(shallow).why_incomparable(deep[0])
    assert "bit depth" in fitted(deep).why_incomparable(shallow[0])
    assert not any(fitted(deep, shallow).why_incomparable(each[0]) for each in (deep, shallow))


def test_the_scale_is_kept_while_it_suits():
    first = fitted(sample(cells(MIXED)))
    more = [sample(cells(levels, seed)) for seed, levels in enumerate([MIXED, CONTROL, MIXED])]
    assert fitted(*more, previous=first).key == first.key
    assert fitted(*more, sample(cells((400, 40_000))), previous=first).key != first.key


def test_a_spec_of_format_1_measures_as_it_did_and_is_outdated_past_8_bits():
    old = FeatureSpec.model_validate_json('{"recipe": "reference", "channels": 1}')
    pixels, outlines = cells(CONTROL)
    low, high = np.percentile(pixels, [0.05, 99.95])
    stretched = ((pixels - low) * 255 / (high - low)).clip(0, 255).round().astype(np.uint8)
    found, expected = measure(old, [(Plane(pixels), outlines), (Plane(stretched), outlines)])
    np.testing.assert_allclose(found, expected, atol=0.5)
    assert old.is_outdated([Plane(stretched), Plane(pixels)])
    assert not old.is_outdated([Plane(stretched)])
    assert not fitted((Plane(pixels), outlines), previous=old).is_outdated([Plane(pixels)])


def test_descriptors_give_raw_values():
    from scipy.stats import skew

    pixels = np.random.default_rng(0).gamma(2, 1e-4, (20, 30, 2))
    pixels[0, 0] = np.nan
    whole, inner = Outline.of_mask(np.ones((20, 30))), Outline.of_mask(np.ones((9, 9)), 5, 5)
    found = dict(zip(REFERENCE_NAMES, describe(Plane(pixels), [whole, inner]).T, strict=True))
    grey = pixels.mean(axis=2)
    values = grey.ravel()[1:]
    expected = *np.percentile(values, [25, 50, 75]), values.mean(), values.std(), skew(values)
    names = "q1", "median", "q3", "mean", "sd", "skew"
    np.testing.assert_allclose([found[f"intensity_{name}"][0] for name in names], expected)
    patch = grey[inner.slices]
    levels = np.minimum((patch - patch.min()) / np.ptp(patch) * 32, 31).astype(np.uint8)
    pairs = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
    assert found["glcm_contrast"][1] == pytest.approx(graycoprops(pairs, "contrast").mean())


def add(project, name, pixels, outlines, labelled=False):
    image = project.add_image(Plane(pixels), name=name)
    with workspace_of(project).entry("Import", undoable=False) as entry:
        ids = instances.add(entry, image, outlines, Origin.IMPORTED)
        if labelled:
            labels = project.taxonomy.class_ids
            decisions.add(
                entry, [Decision(n, labels[at % 2], Reason.IMPORTED) for at, n in enumerate(ids)]
            )
    return image


def exported(project, image, path):
    project.export(path, images=[image])
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def fluorescence(tmp_path_factory):
    with Project.create(tmp_path_factory.mktemp("fluorescence") / "p", TAXONOMY) as project:
        for seed in range(8):
            add(project, f"mixed-{seed}", *cells(MIXED, seed), labelled=True)
        project.train(embeddings=False)
        yield project


def test_a_dim_control_is_not_called_bright_here_or_by_a_colleague(fluorescence, tmp_path):
    fluorescence.export_model(tmp_path / "model.zip")
    with Project.create(tmp_path / "colleague", TAXONOMY) as colleague:
        colleague.import_model(tmp_path / "model.zip")
        for number, project in enumerate([fluorescence, colleague]):
            control = add(project, "control", *cells(CONTROL, 20))
            rows = exported(project, control, tmp_path / f"{number}.csv")
            assert not [row for row in rows if row["label"] == "Bright"]
            assert all(float(row["p_Dim"]) > 0.5 for row in rows)


def test_tables_give_raw_values_with_a_model_and_without(fluorescence, tmp_path):
    pixels, outlines = cells(MIXED, 21, radius=1.2, step=250, side=4)
    with Project.create(tmp_path / "untrained", TAXONOMY) as untrained:
        for number, (project, data) in enumerate(
            [(fluorescence, pixels), (untrained, pixels * 1e-12)]
        ):
            rows = exported(
                project, add(project, "spots", data, outlines), tmp_path / f"{number}.csv"
            )
            expected = [data[outline.slices][outline.mask].mean() for outline in outlines]
            np.testing.assert_allclose([float(row["intensity_mean"]) for row in rows], expected)


def test_a_person_sees_a_dim_control_as_dim_before_there_is_a_model(tmp_path):
    with Project.create(tmp_path / "p", TAXONOMY) as project:
        add(project, "mixed", *cells(MIXED, side=2))
        control = add(project, "control", *cells(CONTROL, side=2))
        catalogue = project.browse()
        pictures = dict(project.thumbnails(catalogue, np.arange(8), 16))
        dim, bright, *others = (int(pictures[row][8, 8, 0]) for row in (0, 1, 4, 5, 6, 7))
        assert dim < bright - 100
        np.testing.assert_allclose(others, dim, atol=6)
        np.testing.assert_allclose(project.display_plane(control).read8()[8, 8], dim, atol=6)
