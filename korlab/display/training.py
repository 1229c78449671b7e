"""The released name of `korlab.training.views`."""

from korlab.training.views import *  # noqa: F403
