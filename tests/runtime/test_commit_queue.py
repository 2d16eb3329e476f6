from threading import Event

import pytest

from themecast.runtime.commit_queue import CommitQueue


def test_commits_keep_their_order_and_end_at_the_first_that_fails():
    queue, made, started = CommitQueue(), [], Event()
    queue.add("campaigns", started.wait)
    queue.add("decisions", lambda: made.append("decisions"))
    queue.add("sends", lambda: 1 / 0)
    queue.add("messages", lambda: made.append("messages"))
    started.set()

    queue.wait("decisions")
    for call in (queue.wait, lambda: queue.add("runs", lambda: made.append("runs"))):
        with pytest.raises(ZeroDivisionError):
            call()

    assert made == ["decisions"]
