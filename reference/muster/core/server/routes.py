"""Every route of a server, as data that its router, its clients and its OpenAPI description share."""

from muster.core.dispatcher import api
from muster.core.dispatcher import messages as m
from muster.core.dispatcher.api import Route
from muster.core.server import messages as s
from muster.core.server.tools import TOOLS

SPAWN = Route("POST", "/spawn", "Starts a worker.", s.SpawnOrWait, s.Started)
RETRY = Route("POST", "/retry", "Starts a finished worker's brief again, under a new wid.", s.Retry, s.Started)
WORKERS = Route("GET", "/workers", "Lists the workers, and the plans that wait.", s.Listing, s.WorkersAndPlans)
WATCH = Route("POST", "/watch", "Waits for the next news of some workers.", s.Watch, s.Progress)
REPORT = Route("GET", "/report", "Reads a worker's report.", s.OneWorker, s.Report)
RECEIPTS = Route("GET", "/receipts", "Reads the receipts, or one worker's.", s.ReceiptsOf, s.Receipts)
OUTPUT = Route("GET", "/output", "Reads what a worker has printed.", s.OutputFrom, s.Output)
EVENTS = Route("GET", "/events", "Streams the feed, as server-sent events.", s.EventsFrom, m.Answer)
MESSAGE = Route("POST", "/message", "Gives a worker one more turn, unless it has no place.", s.Mail, s.Sent)
APPROVE = Route("POST", "/approve", "Approves a plan.", s.PlanAnswer, m.Answer)
REJECT = Route("POST", "/reject", "Rejects a plan, with feedback.", s.PlanAnswer, m.Answer)
CANCEL = Route("POST", "/cancel", "Stops a worker, and drops its queued turns.", s.Stop, s.Cancelled)
DELETE = Route("POST", "/delete", "Ends a worker, and removes its session.", m.Delete, m.Deleted)

ROUTES = (
    *(route for route in api.ROUTES if route.path != SPAWN.path),
    *(SPAWN, RETRY, WORKERS, WATCH, REPORT, RECEIPTS, OUTPUT, EVENTS, MESSAGE, APPROVE, REJECT, CANCEL, DELETE),
    *(tool.route for tool in TOOLS.values()),
)

TRY_AGAIN = "try-again"
"""The `step` of a refusal that holds only for now: the server has no place, or no room for one more waiting request."""
