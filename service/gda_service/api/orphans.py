"""A child process outlives a parent that is killed, unless it watches for that."""

import multiprocessing
import threading
from collections.abc import Callable


def when_parent_exits(action: Callable[[], object]) -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            action()

    threading.Thread(target=watch, daemon=True).start()
