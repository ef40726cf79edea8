"""Pictures of a model. Only `drawing` and `lettering` import Matplotlib, which is slow to load."""
