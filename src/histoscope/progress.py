"""How long work reports its progress."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with what is being done, the steps done, and the steps in all."""


def silent(activity: str, done: int, total: int) -> None:
    """Report nothing."""
