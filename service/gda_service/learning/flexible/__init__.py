"""`variant: "flexible"`: choose a basis, weigh its parts, and keep them through updates."""
