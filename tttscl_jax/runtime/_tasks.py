"""Runs that take turns on the host, so that their calls of one program can be served together.

Each run is ordinary code in a thread of its own, and only one is awake at a time. So their order is the same on
every host, and nothing that they share needs a lock.
"""

import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import Any

_CURRENT: contextvars.ContextVar["Task | None"] = contextvars.ContextVar("task", default=None)


class Task:
    """One run, which sleeps while it waits for an answer to its `request`, or for its `children`."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.request: Any = None
        self.children: Sequence[Task] = ()
        self.is_done = False
        self.error: BaseException | None = None
        self.result: Any = None
        self._answer: Any = None
        self._woken = threading.Semaphore(0)
        self._asleep = threading.Semaphore(0)
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._live, work), daemon=True).start()

    def ask(self, request: Any) -> Any:
        """From within the task."""
        self.request = request
        return self._sleep()

    def fork(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """From within the task: `work(item)` for each, as further tasks."""
        self.children = children = tasks_for(work, items)
        self._sleep()
        return results_of(children)

    def wake(self, answer: Any = None) -> None:
        """Lets the task run until it next sleeps, or ends. An exception as the answer is raised within it."""
        self.request, self.children, self._answer = None, (), answer
        self._woken.release()
        self._asleep.acquire()

    def waiting(self) -> list["Task"]:
        """Runs this task and its children as far as they can go. Returns those that then have a request."""
        while not self.is_done:
            if self.request is not None:
                return [self]
            if askers := [task for child in self.children for task in child.waiting()]:
                return askers
            self.wake()
        return []

    def _sleep(self) -> Any:
        self._asleep.release()
        self._woken.acquire()
        if isinstance(self._answer, BaseException):
            raise self._answer
        return self._answer

    def _live(self, work: Callable[[], Any]) -> None:
        _CURRENT.set(self)
        self._woken.acquire()
        try:
            self.result = work()
        except BaseException as error:
            self.error = error
        self.is_done = True
        self._asleep.release()


def current_task() -> Task | None:
    return _CURRENT.get()


def tasks_for(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Task]:
    return [Task(lambda item=item: work(item)) for item in items]  # type: ignore[misc]


def results_of(tasks: Sequence[Task]) -> list[Any]:
    """Of finished tasks. The first error is raised, now that the others have had their turn."""
    for task in tasks:
        if task.error:
            raise task.error
    return [task.result for task in tasks]
