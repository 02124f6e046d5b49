"""What tests need of transformers' own SAM. This runs in the child."""

from unittest.mock import patch

import torch

from napari_mrhcp.detection.proposals import sam_encoder


@torch.inference_mode()
def encoder_error(pixels):
    """The largest difference between our feature maps and its own, in a corner of a view."""
    model, batch = sam_encoder.model(), sam_encoder.normalised(pixels, 32)
    hiera, (rows, columns) = model.vision_encoder.backbone, batch.shape[2:]
    corner = hiera._get_pos_embed((256, 256))[:, : rows // 4, : columns // 4]
    with (
        patch.object(hiera, "_get_pos_embed", lambda _: corner),
        patch.object(
            model, "backbone_feature_sizes", [(rows // n, columns // n) for n in (4, 8, 16)]
        ),
    ):
        theirs = model.get_image_embeddings(batch)
    ours = sam_encoder.features(pixels, 32)
    return max((a - b).abs().max().item() for a, b in zip(ours, theirs, strict=True))
