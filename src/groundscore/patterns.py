"""Regular expressions that are compiled on first use, since a job needs few of them."""

import re
from typing import Any, cast


class _Deferred:
    def __init__(self, source: Any, flags: int) -> None:
        self._given = source, flags

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = value = getattr(re.compile(*self._given), name)
        return value


def regex[Text: (str, bytes)](source: Text, flags: int = 0) -> re.Pattern[Text]:
    """As `re.compile`, for a module's constant. Use its methods, not the functions of `re`."""
    return cast(re.Pattern[Text], _Deferred(source, flags))
