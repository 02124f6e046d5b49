import numpy as np
import pytest
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.detection.training.quality import assess

SIDE = 80


def coco(images):
    dataset = COCO()
    rows = [(number, each) for number, found in enumerate(images) for each in found]
    dataset.dataset = {
        "images": [{"id": n, "height": SIDE, "width": SIDE} for n in range(len(images))],
        "categories": [{"id": 1}],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": 1,
                "iscrowd": 0,
                "area": each.outline.area,
                "score": each.confidence,
                "segmentation": masks.encode(
                    each.outline.window(0, 0, SIDE, SIDE).astype("u1", "F")
                ),
            }
            for number, (image, each) in enumerate(rows, 1)
        ],
    }
    dataset.createIndex()
    return dataset


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)

    def blob(top, left):
        return Detection(Outline.of_mask(rng.random((13, 13)) < 0.97, top, left), rng.random())

    places = rng.integers(3, 60, (3, 20, 2))
    truth = [[blob(*place) for place in image] for image in places]
    found = [[blob(*p + rng.integers(-3, 4, 2)) for p in rng.choice(image, 30)] for image in places]
    oracle = COCOeval(coco(truth), coco(found), "segm")
    oracle.evaluate()
    oracle.accumulate()
    expected = oracle.eval["precision"][:, :, 0, 0, -1].mean(axis=1)
    quality = assess(zip(found, ([d.outline for d in image] for image in truth), strict=True), 0)
    assert 0.2 < quality.map50 == pytest.approx(expected[0])
    assert quality.map50_95 == pytest.approx(expected.mean())
    assert quality.recall == pytest.approx(oracle.eval["recall"][0, 0, 0, -1])
    assert quality.precision == pytest.approx(quality.recall * 20 / 30)


def test_the_best_confidence_parts_true_from_false_detections():
    truth = [Outline.of_box(10 * n, 0, 10 * n + 8, 8) for n in range(4)]
    false = [Detection(Outline.of_box(0, 50, 8, 58), 0.1)] * 5
    quality = assess([([Detection(outline, 0.4) for outline in truth] + false, truth)])
    assert (quality.confidence, quality.precision, quality.recall) == (0.4, 1, 1)
    assert assess([([], truth)]).map50 == assess([(false, [])]).precision == 0
