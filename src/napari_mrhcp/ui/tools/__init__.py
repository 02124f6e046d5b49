"""The windows and panels beside the review: gallery, mending, classes, detection and files."""
