"""What a person sees, decides and mends."""
