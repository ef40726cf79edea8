"""The data in the published examples: the width and height of seven leaves."""

LEAVES = {
    "rows": [[7, 12], [9, 6], [10, 18], [5, 10], [13, 11], [11, 9], [9, 14]],
    "labels": ["oak", "oak", "oak", "oak", "maple", "maple", "maple"],
    "features": ["width", "height"],
}
NEW_LEAF = {"rows": [[12, 16]]}
