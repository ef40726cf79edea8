"""The data in the published examples: the width and height of seven leaves."""

LEAVES = {
    "rows": [[7, 12], [9, 6], [10, 18], [5, 10], [13, 11], [11, 9], [9, 14]],
    "labels": ["oak", "oak", "oak", "oak", "maple", "maple", "maple"],
    "features": ["width", "height"],
}
TYPED_IN = {
    "variant": "lda",
    "features": ["width", "height"],
    "classes": ["oak", "maple"],
    "priors": [0.6, 0.4],
    "means": [[7.8, 11.5], [11, 11.3]],
    "covariance": [[3.3, 0.8], [0.8, 12.5]],
}
NEW_LEAF = {"rows": [[12, 16]]}
