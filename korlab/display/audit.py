"""The released name of `korlab.audit.views`."""

from korlab.audit.views import *  # noqa: F403
