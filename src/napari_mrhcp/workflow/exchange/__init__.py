"""Files and layers, in and out."""
