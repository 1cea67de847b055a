"""A line of usage that does not bury the error under it."""

import sys
from argparse import Action, HelpFormatter
from collections.abc import Iterable
from functools import partial
from typing import Any


class BriefUsage(HelpFormatter):
    """Names only what a command cannot do without. Its help lists the rest."""

    if sys.version_info < (3, 15):
        # Python 3.14 loads its colours to check an option, which takes 3% of a small job.
        def _set_color(self, color: bool) -> None:
            self._set_colours = partial(super()._set_color, color)  # type: ignore[misc]

    def add_usage(
        self, usage: str | None, actions: Iterable[Action], groups: Any, prefix: str | None = None
    ) -> None:
        if sys.version_info < (3, 15):
            self._set_colours()
        every = [action for action in actions if action.dest != "help"]
        needed = [action for action in every if action.required or not action.option_strings]
        others = [Action([], "OPTIONS", nargs="?")] if needed != every else []
        super().add_usage(usage, needed + others, [], prefix)
