"""The distributions: for each, its statistics, its estimate and its likelihood."""
