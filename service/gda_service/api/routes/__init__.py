"""One module of routes per subject. A route reads, calls one operation, and replies."""
