"""Workers' lives: beside the watchdog, after a restart, in a folder that others left, and beside a rival writer."""

from muster.core.engine import arguments, tools
from muster.core.engine.attempts import Attempt, State
from muster.core.engine.effects import Outcome
from muster.core.engine.rounds import Recovery
from muster.core.legacy import RECOVERY_SWITCH
from muster.core.refusal import Refusal
from muster.core.registry.stamps import parse_stamp
from muster.core.registry.table import Table
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import PATH, Action
from muster_conformance.profiles.engine import messages as m
from muster_conformance.profiles.engine.fuzz.model import EngineModel
from muster_conformance.profiles.engine.fuzz.oracle import ALIVE, UNKNOWN, liveness
from muster_conformance.profiles.engine.steps import AskStatus, Edit, Move, Spawn, TryRound
from muster_conformance.profiles.lock.steps.files import Hold, Release
from muster_conformance.profiles.registry.steps import CheckTable
from muster_conformance.steps.files import CheckFile, CheckFolder, Remember, Remove, Unchanged, Write
from muster_conformance.steps.processes import Start
from muster_conformance.steps.requests import Settle

_PID, _GRACE_MS = 9_100_000, 60_000
_JUMPS = [0, 2 * _GRACE_MS, _GRACE_MS, _GRACE_MS - 1000, 5000, -5000, 86_400_000]
_STAMPS = [f"2026-03-01_{time}Z" for time in ("12:00:00", "11:59:00", "11:59:01", "12:00:05", "11:50:00", "11:50:01")]
# The tokens that give a row each kind of owner, and how often that is drawn.
_OWNERS = {
    "proc=9000002 host=host report_to=host": 4,
    f"proc={_PID} report_to=host": 4,
    f"proc={ALIVE} driven=yes lease={ALIVE}@1767225600": 1,
    f"proc={UNKNOWN}": 1,
    "": 1,
    f"proc={_PID} host=elsewhere": 1,
    "proc=9000002 host=elsewhere": 1,
}
_ENDINGS = ["-x.md", "-y.md", ".md", "0-x.md", "-a-x.md", "-x.md.tmp"]
# The content of a report, and the requirement on which reading it leans.
_REPORTS = {
    "Notes.\n": None,
    "# W\n- status: OK\n": None,
    "# W\n- status: ERR: no quota\n": "ENG-28",
    "## Log\n- status: ERR\n": "ENG-28",
    "\ufeff- status: ERR\r\n": "ENG-29",
    "- Status:failed\n": "ENG-29",
    "": "ENG-27",
}


class Lives(EngineModel):
    rule = "ENG-19"
    needs = ("pid", "clock")
    share = 4.5

    def run(self, draw: Draw) -> None:
        self.leave_rows(draw, 0, 3)
        self.live(draw, 8, 20)
        self.finish()

    def actions(self) -> dict[Action, float]:
        oracle = self.oracle
        has_folder = oracle.files is not None
        return {
            self.spawn: 5,
            self.end_turn: 6 if oracle.turns else 0,
            self.send: 4 if self.targets() else 0,
            self.tick: 6,
            self.deliver: 4 if has_folder and oracle.table.rows else 0,
            self.interrupt: 4 if oracle.workers.in_state(State.IN_TURN) else 0,
            self.attach: 0 if oracle.workers.has_agent else 2,
            self.break_folder: 1 if has_folder else 0,
            self.mend_folder: 2 if not has_folder and oracle.workers.has_agent else 0,
            self.look_up: 1 if oracle.table.rows else 0,
            self.count: 1,
            self.annotate: 1 if oracle.table.rows else 0,
            self.miscall: 1,
        }

    def leave_rows(self, draw: Draw, least: int, most: int) -> None:
        """Writes the rows of earlier runs and of other programs."""
        wids, numbers, self.table = ["X1", "X10", "X1-a", "W3", "X_1", "job-7", "job-70"], [9, 10, *range(9), None], ""
        owners = _OWNERS | ({} if self.has("liveness") else {f"proc={UNKNOWN}": 0})
        for each in draw.several(least, most):
            wid, number = wids.pop(each.below(len(wids))), numbers.pop(each.below(len(numbers)))
            owner = each.weighted(owners)
            session = "host" if number is None else f"session-{number}"
            status = "DONE" if each.chance(0.2) else "RUNNING"
            self.table += f"{wid}\t{each.pick([*_STAMPS, 'yesterday'])}\t{status}\tsess={session} {owner}\n"
            self.ids[session] = session
            if owner.startswith(f"proc={ALIVE} ") and not self.has("careful-adoption"):
                self.free.add(session)
        self.oracle.table = Table(self.table.encode())

    def live(self, draw: Draw, least: int, most: int) -> None:
        """Opens the engine, spawns a first worker, and takes several actions."""
        self.boot(draw.part(), _PID)
        self.spawn(draw.part())
        self.act(draw, least, most)

    def boot(self, draw: Draw, pid: int) -> None:
        oracle = self.oracle
        self.do(Remember())
        self.open(
            draw,
            pid,
            agent=not draw.chance(0.35),
            grace_ms=draw.weighted({_GRACE_MS: 3, None: 1}),
            max_retries=draw.pick([2, 1, 0]),
            liveness={str(UNKNOWN): "unknown"} if self.has("liveness") else {},
            logs=self.has("watchdog-logs") and draw.chance(),
            hold_outcomes=self.has("kept-answers") and draw.chance(0.3),
        )
        self.do(Unchanged(), "ENG-42")
        switch = draw.weighted({"1": 4, None: 1, "0": 1, "true": 1})
        recovery = Recovery(oracle.engine, {RECOVERY_SWITCH: switch or ""}, liveness)
        if recovery.is_asked_for:
            oracle.judge(recovery)
        recovered = [line.split()[1] for line in recovery.audit]
        expect = {"audited": {"$unordered": recovered}} if self.is_strict else {}
        self.ask(m.Recover(switch=switch), "ENG-45", self.advice("ENG-64"), expect=expect)
        for row in filter(None, map(oracle.table.find, recovered)):
            self.check_rows("ENG-47", row.wid, self._leans_on(row.wid))
            claim = {key: row.get(key) for key in (["proc", "claimed"] if self.is_strict else ["proc"])}
            self.do(CheckTable(rows={row.wid: {"tokens": claim}}), "ENG-46", self.advice("ENG-64"))
        self.observe("ENG-45", is_promised=self.has("late-receipts"))

    def finish(self) -> None:
        self.count()
        self.release()
        self.check_rows("ENG-22")
        self.do(AskStatus(expect={"ok": False, "step": "registry"}), "ENG-15")

    def _leans_on(self, wid: str) -> list[str]:
        return list(filter(None, map(_REPORTS.get, self.oracle.reports(wid).values())))

    # Actions

    def tick(self, draw: Draw, jumps: list[int] = _JUMPS) -> None:
        oracle = self.oracle
        if jump := draw.pick(jumps):
            oracle.now += jump
            self.ask(m.Clock(now=oracle.now))
        if not (oracle.workers.has_agent or self.has("wait-for-agent")) and oracle.workers.attempts:
            return  # the port may spend a retry on registering a worker again
        self.ask(m.Tick())
        self.do(Settle())
        for judgement in oracle.tick():
            wid, session = judgement.row.wid, judgement.row.tokens["sess"]
            features = self._leans_on(wid) + (["ENG-49"] if session == "host" else [])
            if judgement.rule.name not in ("keep-running", "probe-error", "delivered", "reported-failure"):
                age_ms = oracle.now - (parse_stamp(judgement.row.started_at) or 0)
                features += ["REG-45"] if abs(age_ms - oracle.grace_ms) <= 1000 else []
                features += [] if oracle.settings.grace_ms else ["ENG-38"]
            self.check_rows(judgement.rule.requirement, wid, features)
            if judgement.rule.then == "retry" and (row := oracle.table.find(wid)):
                self.free.add(session)
                successor = row.tokens["sess"]
                expect = {"output": {"worker": {"sess": self.new_id(successor)}}}
                asking = m.CallTool(name="worker_status", input={"wid": wid})
                self.ask(asking, "ENG-34", self.advice("ENG-58"), expect=expect, save={successor: "output.worker.sess"})
            elif judgement.is_verdict:
                self.logged.append(wid)
        self.observe("ENG-31", is_promised=self.has("late-receipts"))
        if oracle.settings.logs and self.logged:
            self.do(CheckFile(path="watcher.log", expect={"$contains": list(self.logged)}), "ENG-37")
        if oracle.table.rows and draw.chance(0.05):  # a round that cannot read the table, with nothing left to decide
            for step in Move(path=PATH, to="aside"), Write(folders=[PATH]), TryRound(), Remove(path=PATH):
                self.do(step, "ENG-54")
            self.do(Move(path="aside", to=PATH))

    def deliver(self, draw: Draw) -> None:
        name = draw.pick(self.oracle.table.rows).wid + draw.pick(_ENDINGS)
        if self.oracle.files is not None and name not in self.oracle.files:
            self.oracle.files[name] = content = draw.pick(list(_REPORTS))
            is_folder = not content and draw.chance()  # which is no report, as an empty file is none
            self.do(Write(folders=[f"results/{name}"]) if is_folder else Write(files={f"results/{name}": content}))

    def interrupt(self, draw: Draw) -> None:
        oracle, how = self.oracle, draw.pick(["release_session", "stop_driver", "stop_worker"])
        attempt = draw.pick(oracle.workers.in_state(State.IN_TURN))
        session, unread = attempt.session.id, oracle.mail.pending(attempt.session.id)
        if how == "stop_worker" and self.has("stop-worker") and not unread:
            self.ask(m.CallTool(name=how, input={"wid": attempt.row.wid}), "ENG-16")
            oracle.save(oracle.engine.stop(oracle.table, attempt.row.wid, "", oracle.now))
            self.free.add(session)
            self.observe("ENG-16", is_promised=False)
            return
        if how == "release_session":
            self.ask(m.ReleaseSession(session=self.ids[session]))
            oracle.engine.release_session(session, oracle.now)
            self.ask(m.Pending(session=self.ids[session]), "ENG-21", expect={"count": 0})
        else:
            self.ask(m.StopDriver(session=self.ids[session]))
            oracle.engine.stop_driver(session, oracle.now)
        self.observe("ENG-21", is_promised=False)
        if unread and oracle.settings.logs and self.is_strict:
            self.do(CheckFile(path="alerts.log", expect={"$contains": [self.ids[session]]}), "ENG-57")

    def attach(self, _: Draw) -> None:
        self.oracle.workers.has_agent = True
        self.ask(m.Attach())

    def break_folder(self, _: Draw) -> None:
        self.oracle.files = None
        self.do(Remove(path="results"))
        self.do(Write(files={"results": "Not a folder."}))

    def mend_folder(self, draw: Draw) -> None:
        self.oracle.files = {}
        self.do(Remove(path="results"))
        self.tick(draw)  # or else a held outcome would come at a time of the port's choosing

    def look_up(self, draw: Draw) -> None:
        row = draw.pick(self.oracle.table.rows)
        try:
            worker = tools.one_worker(self.oracle.engine, self.oracle.table, row.wid)["worker"]
            expect = {"worker": {"status": worker["status"], "inherited": worker["inherited"] or {"$not": True}}}
        except Refusal as refusal:
            expect = {"step": tools.failure(refusal)["step"]}
        if self.oracle.engine.me.owns(row):
            self.do(AskStatus(wid=row.wid, expect=expect), "ENG-14")
        elif row.get("sess") not in self.free:
            self.do(AskStatus(wid=row.wid, expect=expect), "ENG-44" if row.get("lease") else "ENG-42")
            if self.has("stop-worker"):
                stopping = m.CallTool(name="stop_worker", input={"wid": row.wid})
                self.ask(stopping, "ENG-16", expect={"output": {"step": "lookup"}})

    def annotate(self, draw: Draw) -> None:
        self.do(Edit(wid=draw.pick(self.oracle.table.rows).wid, tokens={"checked": "by-hand"}))

    def miscall(self, draw: Draw) -> None:
        name = draw.pick(["wid", "brief", "title", "reportTo"])
        is_required = name in ("wid", "brief")
        wrong = draw.pick([None, "", " \n", 7, ["W1"]] if is_required else [7, False])
        given = {"wid": "unused", "brief": "Go.", name: wrong}
        self.do(Spawn(input=given, expect={"ok": False, "step": "validate"}), "ENG-8" if is_required else "ENG-9")


class Rounds(Lives):
    """Has few kinds of action, so that mail, age and the coming of an agent often meet in one worker."""

    rule = "ENG-31"
    share = 1.5

    def run(self, draw: Draw) -> None:
        self.live(draw, 5, 12)
        self.tick(draw.part(), _JUMPS[-1:])
        self.finish()

    def actions(self) -> dict[Action, float]:
        kept = self.send, self.tick, self.attach, self.end_turn, self.interrupt, self.spawn
        return {action: min(weight, 3) if action in kept else 0 for action, weight in super().actions().items()}


class Folders(Lives):
    """Begins with a folder as crashes and other programs might leave it."""

    rule = "ENG-31"
    share = 1.5

    def run(self, draw: Draw) -> None:
        self.leave_rows(draw, 3, 7)
        for each in draw.several(4, 12) if self.table else ():
            self.deliver(each)
        if draw.chance(0.15):
            self.break_folder(draw)
        self.boot(draw.part(), _PID)
        for each in draw.several(2, 5) if self.table else ():
            self.look_up(each)
        self.tick(draw.part(), [0])
        self.tick(draw.part(), _JUMPS[-1:])
        self.send_to("host", "Hello.", "ENG-56")
        self.spawn_worker(arguments.Spawn("W1", "Go.", report_to="host"))


class Restarts(Lives):
    """Starting an adapter costs as much as several whole examples, so this has a small share."""

    share = 0.5

    def run(self, draw: Draw) -> None:
        self.live(draw, 4, 10)
        if draw.chance(0.15):
            self.finish()
        self.do(Start())
        self.logged.clear()
        self.boot(draw.part(), _PID + 1)
        self.act(draw, 4, 10)
        self.finish()


class Rivals(EngineModel):
    """Another writer holds the lock, or changes the table, while workers are in their turns."""

    rule = "ENG-39"
    needs = ("pid", "clock")

    def run(self, draw: Draw) -> None:
        self._edited: set[str] = set()
        self._can_lock = self.has("lock-name") and self.has("lock-timeout")
        self.open(draw, _PID, lock_timeout_ms=0 if self.has("lock-timeout") else None)
        self.act(draw, 4, 9)
        if self._can_lock and self.oracle.turns and draw.chance():
            self.do(Hold())
            while self.oracle.turns:  # then shutdown has no row to fail, and must write all the same
                self._end_turn_under_lock(draw)
            self.do(Release())
        self.release()
        rows = {row.wid: {"status": str(row.status)} for row in self.oracle.table.rows if row.wid not in self._edited}
        self.do(CheckTable(rows=rows), "ENG-40")

    def actions(self) -> dict[Action, float]:
        return {
            self.spawn_anew: 3,
            self.end_turn: 2 if self.oracle.turns else 0,
            self.overtake: 4 if self._quiet_workers() else 0,
            self.hold_the_lock: 3 if self._can_lock else 0,
        }

    def _quiet_workers(self) -> list[Attempt]:
        """Whether a driver takes its mail after its verdict was dropped is free, so these have none."""
        in_turn = self.oracle.workers.in_state(State.IN_TURN)
        return [attempt for attempt in in_turn if not self.oracle.mail.pending(attempt.session.id)]

    def _edit(self, edit: Edit) -> None:
        self._edited.add(edit.wid)
        self.oracle.table = edit.applied_to(self.oracle.table)
        self.do(edit)

    def _end_turn_under_lock(self, draw: Draw) -> None:
        self.oracle.is_locked = True
        session = draw.pick(list(self.oracle.turns))
        self.end_turn_of(session, draw.pick([Outcome("Twelve."), Outcome(error="No quota.")]))
        self.oracle.is_locked = False
        self.do(Settle())

    def spawn_anew(self, _: Draw) -> None:
        self.spawn_worker(arguments.Spawn(f"W{len(self.ids)}", "Go.", report_to="host"))

    def overtake(self, draw: Draw) -> None:
        """Makes a row another than the one that its driver judges, and lets that driver's turn end."""
        attempt = draw.pick(self._quiet_workers())
        wid = attempt.row.wid
        tokens = {"proc": "9000002", "host": "elsewhere", "sess": "session-900", "retries": "1"}
        edits = [Edit(wid=wid, tokens={key: value}) for key, value in tokens.items()]
        edits += Edit(wid=wid, status="STOPPED"), Edit(wid=wid, status="FAILED"), Edit(wid=wid, started_at=_STAMPS[1])
        self._edit(edit := draw.pick([*edits, Edit(wid=wid, remove=True)]))
        if draw.chance():
            self.spawn_worker(attempt.task)
        self.end_turn_of(attempt.session.id, Outcome("Twelve."))
        self.observe("ENG-48" if edit.remove else "ENG-39")

    def hold_the_lock(self, draw: Draw) -> None:
        """Meanwhile a turn may end, and a worker is spawned, whose wid the rival may take."""
        oracle, wid = self.oracle, f"W{len(self.ids)}"
        self.do(Hold())
        if oracle.turns and draw.chance():
            self._end_turn_under_lock(draw.part())
        oracle.is_locked = True
        self.spawn_anew(draw)
        self.send_to(list(self.ids)[-1], "Also this.", "ENG-13")
        oracle.is_locked = False
        loses = draw.chance()
        self._edit(Edit(wid=wid if loses else f"X{wid}", tokens={"proc": "9000002"}))
        self.do(Release())
        self.spawn_anew(draw)  # a write, by which the engine learns whether it was overtaken
        self.observe("ENG-40")
        if loses:
            self.do(CheckFolder(path="results", expect={"$each": {"$not": {"$regex": f"{wid}-.*"}}}), "ENG-40")
