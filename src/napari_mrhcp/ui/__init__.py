"""The napari widget: a thin front on `Project`."""
