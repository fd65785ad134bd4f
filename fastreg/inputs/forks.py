"""`os.register_at_fork` for every system. Windows does not fork, and lacks it."""

import os
from collections.abc import Callable

register_at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **handlers: None)
