"""Runs network calls on threads ahead of their consumer, and yields their results in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# A signal that lands on another thread does not wake the main one, which alone can handle it.
_WAKE_SECONDS = 0.2


class ReadAhead(Generic[Item, Result]):
    """Iterates over (item, finished future) while later items are being fetched.

    At most twice `parallel` items are fetched ahead. `weigh` gives an item's size, and the sizes of
    those items and of the one in use add up to at most `budget`. A larger item is fetched alone.
    `discard` frees a result that was fetched but never yielded.

    The threads are daemons, unlike an executor's, so a request that hangs cannot delay the exit.
    """

    def __init__(  # noqa: PLR0913
        self,
        fetch: Callable[[Item], Result],
        items: Iterable[Item],
        parallel: int,
        weigh: Callable[[Item], int] = lambda _: 0,
        budget: int = 0,
        *,
        discard: Callable[[Result], object] = lambda _: None,
    ) -> None:
        self._fetch, self._discard = fetch, discard
        self._waiting = deque(items)
        self._started: deque[tuple[Item, Future[Result]]] = deque()
        self._jobs: SimpleQueue[tuple[Item, Future[Result]] | None] = SimpleQueue()
        self._threads = min(parallel, len(self._waiting))
        self._weigh = weigh
        self._budget_left = budget
        for _ in range(self._threads):
            threading.Thread(target=self._work, name=__name__, daemon=True).start()

    def __enter__(self) -> Iterator[tuple[Item, Future[Result]]]:
        return self._in_order()

    def __exit__(self, *_: object) -> None:
        while self._started:
            if not (unused := self._started.pop()[1]).cancel():
                unused.add_done_callback(
                    lambda done: done.exception() or self._discard(done.result())
                )
        for _thread in range(self._threads):
            self._jobs.put(None)

    def has_next_within(self, seconds: float) -> bool:
        """Wait for the item after the one in use, and tell whether it has been fetched."""
        return bool(self._started and wait([self._started[0][1]], seconds).done)

    def _in_order(self) -> Iterator[tuple[Item, Future[Result]]]:
        while self._waiting or self._started:
            while self._waiting and self._has_room_for(self._waiting[0]):
                job = (self._waiting.popleft(), Future[Result]())
                self._budget_left -= self._weigh(job[0])
                self._started.append(job)
                self._jobs.put(job)
            while not self._started[0][1].done():
                wait([self._started[0][1]], _WAKE_SECONDS)
            job = self._started.popleft()
            yield job
            self._budget_left += self._weigh(job[0])

    def _has_room_for(self, item: Item) -> bool:
        ahead = len(self._started)
        return not ahead or (ahead < 2 * self._threads and self._weigh(item) <= self._budget_left)

    def _work(self) -> None:
        while job := self._jobs.get():
            self._run(*job)
            del job  # An idle thread must not keep its last result alive.

    def _run(self, item: Item, future: Future[Result]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(self._fetch(item))
            except BaseException as error:  # noqa: BLE001 - the consumer raises it
                future.set_exception(error)
