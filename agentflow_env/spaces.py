"""A space of free text."""

from typing import Any, NoReturn

from gymnasium.error import CustomSpaceError
from gymnasium.spaces import Text
from gymnasium.vector.utils import create_shared_memory


class AnyText(Text):
    """Holds every string. Gymnasium's `Text` refuses spaces, accents and the empty string."""

    def __init__(self) -> None:
        super().__init__(max_length=64, min_length=0)  # The lengths bound `sample` alone.

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "AnyText()"


@create_shared_memory.register(AnyText)
def _refuse_shared_memory(*args: Any, **kwargs: Any) -> NoReturn:
    # Text in shared memory is decoded once, so every observation would silently be the same.
    raise CustomSpaceError("Text cannot go through shared memory: pass shared_memory=False.")
