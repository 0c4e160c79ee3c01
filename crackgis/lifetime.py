"""Keeps a helping process from outliving a run that is cancelled or killed."""

import os
import threading


def end_with(parent_pid: int) -> None:
    """Makes this process end when that one does. An orphan would keep a core busy, and its survey's lock."""
    threading.Thread(target=_wait_and_end, args=(parent_pid,), daemon=True).start()


def _wait_and_end(parent_pid: int) -> None:
    import psutil

    try:
        psutil.Process(parent_pid).wait()
    finally:
        os._exit(1)
