"""Further searches in processes of their own, each with its own adapter, which pass on all that they try."""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from multiprocessing.connection import Connection

from muster_conformance.errors import SuiteError
from muster_conformance.fuzz.search import Search, Trial

OpenSearch = Callable[[], AbstractContextManager[Search]]


@contextmanager
def job(open_search: OpenSearch, seed: str) -> Iterator[Connection]:
    """Runs a search until the block ends. Threads would not help, since the suite is most of the work."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_work, args=(open_search, seed, theirs, ours))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.terminate()  # which it takes for an interrupt, so that it ends its adapters
        ours.close()
        process.join()


def trials_of(connection: Connection, causes: list[frozenset[str]]) -> Iterator[Trial]:
    """Yields what a job has tried since the last call. After a finding, the job waits to be told the causes."""
    while connection.poll():
        try:
            trial: Trial | SuiteError = connection.recv()
        except (EOFError, ConnectionError):
            raise SuiteError("one of the fuzzer's jobs was ended from outside") from None
        if isinstance(trial, SuiteError):
            raise trial
        yield trial
        if trial.finding:
            connection.send(causes)


def _work(open_search: OpenSearch, seed: str, connection: Connection, parents_end: Connection) -> None:
    parents_end.close()
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        try:
            with open_search() as search:
                for trial in search.trials(seed):
                    connection.send(trial)
                    if trial.finding:
                        search.causes = connection.recv()
        except Exception as error:
            connection.send(SuiteError(str(error) if isinstance(error, SuiteError) else f"internal error, {error!r}"))
