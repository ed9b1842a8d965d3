"""A signal unwinds a command exactly once, wherever it lands."""

import subprocess
import sys
from textwrap import dedent

import pytest


def output_of(body):
    opening = "from signal import *\nfrom muster_tools.interrupts import unwind_on_signals\n"
    finished = subprocess.run(
        [sys.executable, "-c", opening + dedent(body)], capture_output=True, text=True, timeout=60, check=True
    )
    return finished.stdout + finished.stderr


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_second_signal_does_not_break_off_the_clean_up(ending):
    body = f"""
        signal({ending}, SIG_DFL)
        unwind_on_signals()
        try:
            raise_signal({ending})
        except KeyboardInterrupt:
            raise_signal({ending})
            print("cleaned up")
    """
    assert output_of(body) == "cleaned up\n"


def test_a_signal_that_lands_in_a_finalizer_is_not_lost():
    body = """
        import threading, weakref
        unwind_on_signals()
        try:
            weakref.finalize(set(), raise_signal, SIGTERM)
            threading.Event().wait()
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert output_of(body) == "interrupted\n"


def test_a_command_under_nohup_outlives_its_terminal():
    body = """
        signal(SIGHUP, SIG_IGN)
        unwind_on_signals()
        raise_signal(SIGHUP)
        print("still here")
    """
    assert output_of(body) == "still here\n"


def test_an_interrupt_during_the_first_imports_shows_no_traceback(muster, tmp_path):
    (tmp_path / "click.py").write_text("raise KeyboardInterrupt")
    finished = muster("lint", "registry.tsv")
    assert (finished.returncode, finished.stderr) == (130, "muster: interrupted\n")


def test_an_interrupt_does_not_wait_for_a_planted_fault_to_be_judged():
    body = """
        import os
        from muster_conformance.power.planting import faults
        from muster_tools.commands import mutants

        def judge_until_the_adapter_ends(fault, cases, launcher, every_case):
            adapter = launcher.greet(launcher.spawn())
            os.kill(os.getpid(), SIGINT)
            ending = os.waitid(os.P_PID, adapter.greeting.pid, os.WEXITED | os.WNOWAIT)
            print(Signals(ending.si_status).name)

        mutants.judge_fault = judge_until_the_adapter_ends
        unwind_on_signals()
        try:
            mutants.command(["-k", faults()[0].id, "-j1"], standalone_mode=False)
        except mutants.click.Abort:
            print("interrupted")
    """
    assert output_of(body).split() == ["SIGKILL", "interrupted"]
