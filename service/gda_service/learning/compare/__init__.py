"""Cross-validate the variants on labelled rows, which are held in memory."""
