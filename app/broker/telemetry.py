"""Metrics and logs. They hold ids, names and codes, and never a token or anything that was submitted."""

import contextlib
import json
import logging
import logging.handlers
import queue
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from onceward.fsm.records import Operation

BACKLOG_LINES_MAX = 10_000
_BUCKETS_S = (0.01, 0.05, 0.25, 1, 2.5, 10, 60)

logger = logging.getLogger("onceward.broker")


class Metrics:
    """Every label has a small, fixed set of values, none of which a caller chooses."""

    def __init__(self) -> None:
        self.registry = kept = CollectorRegistry()
        ProcessCollector(registry=kept)
        self.transitions = Counter("onceward_transitions", "States entered.", ("kind", "state"), registry=kept)
        self.calls = Counter("onceward_calls", "API calls answered.", ("method", "outcome"), registry=kept)
        self.call_seconds = Histogram(
            "onceward_call_seconds", "Time to answer an API call.", ("method",), registry=kept, buckets=_BUCKETS_S
        )
        self.queued = Gauge("onceward_calls_queued", "Calls that wait for a turn at the forge.", registry=kept)
        self.waiting = Gauge("onceward_waiting", "Operations that await approval.", registry=kept)
        self.stranded = Gauge("onceward_stranded", "Approved deliveries that nobody is running.", registry=kept)
        self.unresolved = Gauge("onceward_unresolved", "Partial operations that may still land.", registry=kept)

    def count(self, operation: Operation) -> None:
        self.transitions.labels(operation.kind, operation.state).inc()


def log(event: str, **fields: object) -> None:
    logger.info(event, extra={"fields": fields})


def log_transition(operation: Operation) -> None:
    reason = operation.cause.code if operation.cause else None
    log("state", id=operation.id, kind=operation.kind, state=operation.state, reason=reason, of=operation.submitter)


def log_fault(error: BaseException) -> None:
    logger.error("fault", exc_info=error)


@contextlib.contextmanager
def json_logs() -> Iterator[None]:
    """One JSON object a line on standard error, written by a thread so that a slow reader holds nothing up."""
    backlog: queue.Queue[logging.LogRecord] = queue.Queue()
    handler = logging.handlers.QueueHandler(backlog)
    writer = logging.handlers.QueueListener(backlog, logging.StreamHandler())
    handler.setFormatter(_Json())
    handler.addFilter(lambda _: backlog.qsize() < BACKLOG_LINES_MAX)
    logger.setLevel(logging.INFO)
    logging.root.addHandler(handler)  # For aiohttp's and asyncio's own complaints too.
    writer.start()
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        writer.stop()


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Other libraries' messages, and any exception's, can quote a request. Where they came from is enough.
        event = record.msg if record.name == logger.name else f"{record.name}:{record.funcName}"
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"at": at, "level": record.levelname.lower(), "event": event, **getattr(record, "fields", {})}
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.walk_tb(error.__traceback__)
            line |= {"error": type(error).__name__, "trace": [f"{each.f_code.co_filename}:{n}" for each, n in frames]}
        return json.dumps(line)
