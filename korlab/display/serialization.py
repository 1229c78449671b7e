"""The released name of `korlab.serialization.views`."""

from korlab.serialization.views import *  # noqa: F403
