"""Writing a folder so that a reader never sees half of it, and no other file is lost.

Runs, `save`, `retokenize` and `export` all work in one way:

1. They write into a *draft*, a scratch folder on the same file system.
2. A *record* in the output folder says which of its files korlab wrote. It decides what the draft
   may replace, what is kept as `NAME.bak`, and what is refused.
3. Under the folder's *lock*, the draft's files move in. If that is cut short, it is undone.
"""

from korlab.output._draft import Draft, Records, drafting, refuse_full_disk, writing
from korlab.output._moving import full_path

__all__ = ["Draft", "Records", "drafting", "full_path", "refuse_full_disk", "writing"]
