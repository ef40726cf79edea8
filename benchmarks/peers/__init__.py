"""Scripts that run in the peers' own environments, which are pinned beside them."""
