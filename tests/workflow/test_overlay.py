import numpy as np
import pytest

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.palette import label_colors, rgb
from napari_mrhcp.workflow.project import workspace_of
from napari_mrhcp.workflow.results.overlay import overlay_figure


@pytest.mark.parametrize("scale", [1, 7, 21])
def test_an_outline_lies_on_its_object_in_its_colour(blank, scale):
    pixels = np.full((100 * scale, 160 * scale), 200, np.uint8)
    square = Outline(60 * scale, 20 * scale, np.ones((20 * scale, 20 * scale), bool))
    pixels[square.slices] = 0
    image = blank.add_image(Plane(pixels, pixel_size_um=0.5 / scale))
    blank.decide(dict.fromkeys(blank.add_outlines(image, [square]).instances, "Large"))

    view, legend = overlay_figure(workspace_of(blank), blank.sheet(image)).axes
    drawn = view.images[0].get_array()[..., :3]
    color = rgb(label_colors(blank.taxonomy)[blank.taxonomy.label("Large")])
    rim = np.argwhere((drawn == color).all(axis=2))
    assert [*rim.min(axis=0), *rim.max(axis=0)] == [600, 200, 799, 399]
    assert drawn[700, 300].max() < 100
    assert (drawn[:570] == 200).all()
    assert {"Confirmed", "Large"} <= {text.get_text() for text in legend.texts}
    assert [text.get_text() for text in view.texts] == ["20 µm"]
    assert np.ptp(view.lines[0].get_xdata()) == pytest.approx(40 * scale)
