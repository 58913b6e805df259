"""Code generated from the sources in proto/ by scripts/generate-protos."""
