from collections.abc import Callable
from typing import Any

from ..._data.typing import Floats
from .profile import Profile

class Tabulated(Profile):
    def __init__(self, table: Any, float32: bool, function: Callable[[Floats], Floats]) -> None: ...
