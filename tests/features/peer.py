"""The embeddings by timm's own network. This runs in the child, like all torch work."""

import torch

from napari_mrhcp.features import network


@torch.inference_mode()
def embed(name, *views):
    trunk = network.pretrained(name).eval()
    close, close_mask, middle, mask, wide = (torch.from_numpy(view) / 255 for view in views)

    def stages(colours):
        return trunk(colours.expand(-1, 3, -1, -1))

    def stretched(colours):
        colours = colours - colours.mean((2, 3), keepdim=True)
        return colours / (colours.std((1, 2, 3), correction=0, keepdim=True) + 0.01)

    plain = stages(network.as_photograph(middle))
    dimmed = stages(stretched(close) * (0.3 + 0.7 * close_mask))
    means = [
        *(stage.chunk(3, 2)[1].chunk(3, 3)[1].mean((2, 3)) for stage in plain),
        *(network.over_mask(stage, mask) for stage in plain),
        *(network.over_mask(stage, close_mask) for stage in dimmed),
        *(stage.mean((2, 3)) for stage in stages(stretched(wide))),
    ]
    return torch.cat(means, dim=1).sqrt().numpy()
