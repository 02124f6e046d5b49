"""From labels to models, thresholds and label sets."""
