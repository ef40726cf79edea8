"""Some tests are small by default, and `make soak` runs them at full size."""

import os

IS_SOAKING = "GDA_SOAK" in os.environ
