"""The names of the files that editors and other tools leave beside a user's own."""

import re

from patchctl.system.paths import BYTECODE_FOLDER

_CERTAIN = (
    r".*(\.\w+~|\.un~|___jb_\w+___)|\..*\.sw[a-p]|#.*#|\.#.*|\.DS_Store|Thumbs\.db"
    rf"|{BYTECODE_FOLDER}|\.((mypy|pytest|ruff)_cache|ipynb_checkpoints|idea|vscode|git|pc)"
)
_LIKELY = (
    r".*(~|\.py[co]|\.orig|\.rej|\.bak|\.tmp|\.save|\.mine)|\._.*|4913|\.\w+_cache"
    # `git mergetool` leaves these.
    r"|.*_(BACKUP|BASE|LOCAL|REMOTE)_\d+(\.\w+)?"
)


def is_certain_litter(name: str) -> bool:
    return bool(re.fullmatch(_CERTAIN, name))


def is_litter(name: str) -> bool:
    """Whether a tool probably left the file. Someone could also have chosen such a name."""
    return is_certain_litter(name) or bool(re.fullmatch(_LIKELY, name))
