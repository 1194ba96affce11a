import signal
import threading

import pytest

from brewery.workflow.threads import Threads


def test_a_signal_that_reaches_another_thread_cancels_the_block():
    cancelled, outcomes = threading.Event(), []

    def step():
        cancelled.wait(0.05)  # Lets the main thread begin to wait.
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        outcomes.append(cancelled.wait(30))

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), Threads(cancelled.set) as threads:
            threads.start(step)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert outcomes == [True]
