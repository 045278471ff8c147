"""Range arithmetic: which bytes two footprints share."""
