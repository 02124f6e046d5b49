import numpy as np
from skimage.draw import ellipse

from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.detection.joining import join_pieces, overlap_limits
from napari_mrhcp.detection.matching import lying_on
from napari_mrhcp.detection.tiling import clipped


def oval(row, column, long, short, angle=0.0):
    mask = np.zeros((200, 200), bool)
    mask[ellipse(row, column, long, short, mask.shape, angle)] = True
    return Outline.of_mask(mask)


def same(a, b):
    return a.box == b.box and np.array_equal(a.mask, b.mask)


APART = overlap_limits([[oval(20, 20 * n + 10, 9, 9) for n in range(9)]])


def test_the_pieces_of_a_slanting_object_become_that_object():
    whole, neighbour = oval(100, 100, 60, 8, np.pi / 4), oval(90, 112, 8, 8)
    top, left, bottom, right = whole.box
    rows = [(top, top + 45), (top + 25, top + 65), (top + 45, bottom)]
    pieces = [clipped(whole, (first, left, last, right)) for first, last in rows]
    found = [
        Detection(o, c) for o, c in zip([*pieces, neighbour], [0.5, 0.8, 0.45, 0.4], strict=True)
    ]
    joined, other = join_pieces(found, APART)
    assert same(joined.outline, whole) and joined.confidence == 0.8
    assert other is found[3]


def test_a_stray_piece_does_not_deform_its_object():
    sure, across = oval(100, 100, 30, 10), oval(100, 110, 25, 6, np.pi / 2)
    [kept] = join_pieces([Detection(across, 0.3), Detection(sure, 0.9)], APART)
    assert kept.outline is sure


def test_objects_survive_that_overlap_or_nest_as_the_training_outlines_do():
    crossing = [oval(50, 50, 20, 20), oval(50, 66, 20, 20)]
    nested = [oval(140, 140, 40, 40), oval(140, 150, 6, 6)]
    found = [Detection(o, 0.9 - n / 10) for n, o in enumerate(crossing + nested)]
    assert len(join_pieces(found, APART)) == 2
    assert len(join_pieces(found, overlap_limits([nested]))) == 3
    limits = overlap_limits([crossing, nested])
    assert join_pieces([*found, Detection(oval(51, 50, 19, 19), 0.1)], limits)[1:] == found[1:]
    assert len(join_pieces([], limits)) == 0


def test_an_outline_lies_on_what_a_person_would_say():
    objects = [oval(50, 50, 20, 20), oval(50, 92, 20, 20), Outline.of_point(150, 150)]
    piece, grazing, astride = oval(45, 50, 8, 8), oval(20, 50, 12, 12), oval(50, 76, 10, 16)
    found = [piece, grazing, astride, oval(150, 150, 9, 9), oval(180, 20, 9, 9)]
    assert lying_on(found, objects).tolist() == [0, -1, 1, 2, -1]
    assert lying_on(found, []).tolist() == [-1] * 5
