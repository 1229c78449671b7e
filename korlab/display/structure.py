"""The released name of `korlab.structure.views`."""

from korlab.structure.views import *  # noqa: F403
