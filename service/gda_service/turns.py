"""Take turns with the event loop: its threads may hold the interpreter lock only briefly.

Python switches threads between bytecodes, but not within one call to a parser. Code that is about
to make a long such call says so, and a server then starts the work again in a helper process.
"""

import threading

LONGEST_TURN = 0.06  # seconds


class TurnTooLongError(Exception):
    """The work needs a process of its own."""


class _Thread(threading.local):
    takes_turns = False


_this_thread = _Thread()


def take_turns() -> None:
    """Mark this thread as one that runs beside an event loop."""
    _this_thread.takes_turns = True


def claim_turn(seconds: float) -> None:
    """Announce a call that will hold the lock for about that long."""
    if seconds > LONGEST_TURN and _this_thread.takes_turns:
        raise TurnTooLongError
