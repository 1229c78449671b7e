"""The released name of `korlab.compression.views`."""

from korlab.compression.views import *  # noqa: F403
