"""Pixels to instances: YOLO, tiling, matching and proposals."""
