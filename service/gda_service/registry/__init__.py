"""Named models: find the version that a reference means, and change what is stored."""
