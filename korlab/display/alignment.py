"""The released name of `korlab.alignment.views`."""

from korlab.alignment.views import *  # noqa: F403
