"""Picks the command, parses its flags, and turns bad input into status 2."""

import contextlib
import gc
import importlib.metadata
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from absl import flags

_COMMANDS = {
    "discover": "Find the causal graph behind a table.",
    "effect": "Say what moving one variable does to another, from a saved result.",
    "pretrain": "Train ADAG on many related tables, or a static AVICI on simulations.",
    "predict": "Apply a pre-trained network to one table or many.",
    "simulate": "Write a simulated table, or many related ones, with the true graphs.",
    "evaluate": "Compare a result with a known graph.",
    "benchmark": "Measure scores, chain moves and training steps a second, on this machine's devices.",
}
_INTERRUPTED = 130
_HELP = {"-h", "--help", "--helpshort", "--helpfull"}
_LISTING = "\n".join(f"  {name:<9}  {job}" for name, job in _COMMANDS.items())
_USAGE = f"""Usage: tttscl COMMAND [--flags]

{_LISTING}

`tttscl COMMAND --help` lists its flags. Try: tttscl discover --example --out=results"""


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or [""]
    if name in _HELP:
        print(_USAGE)
        return 0
    if name == "--version":
        print(f"tttscl {importlib.metadata.version('tttscl_jax')}")
        return 0
    if name not in _COMMANDS:
        print(f"tttscl: {f'unknown command {name!r}' if name else 'name a command'}.\n{_USAGE}", file=sys.stderr)
        return 2
    with _ending_on_interrupt():
        command = _import(f"tttscl_jax.cli._{name}")
    from tttscl_jax.runtime import InputError  # it loads JAX, which Ctrl-C must be able to stop

    logger, handler = logging.getLogger("tttscl_jax"), _Messages()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    hook, sys.unraisablehook = sys.unraisablehook, _end_if_interrupted
    try:
        _run(name, command, arguments)
    except (InputError, flags.Error) as error:
        print(f"tttscl {name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        sys.unraisablehook = hook
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = True
    return 0


@contextlib.contextmanager
def _ending_on_interrupt() -> Iterator[None]:
    """While libraries load, one of them may swallow a KeyboardInterrupt. Nothing has been written yet."""
    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _end_if_interrupted(unraisable: Any) -> None:
    """Python ignores an exception in a callback of the garbage collector, and JAX has one."""
    if unraisable.exc_type is KeyboardInterrupt:
        os._exit(_INTERRUPTED)
    sys.__unraisablehook__(unraisable)


def _run(name: str, command: Any, arguments: list[str]) -> None:
    # Each command has its own flags, so a user's program keeps absl's global ones to itself.
    values = flags.FlagValues()
    values.set_gnu_getopt()
    command.define_flags(values)
    if _HELP & set(arguments):
        lines = [line for line in values.get_help().splitlines() if line.startswith(" ")]
        print(f"tttscl {name}: {_COMMANDS[name]}\n", *lines, sep="\n")
        return
    if extra := values(["tttscl", *arguments])[1:]:
        raise flags.Error(f"Unexpected argument {extra[0]!r}. Write flags as --name=value; --help lists them.")
    command.run(values)


def _import(module: str) -> Any:
    """Importing makes many objects that live to the end. Scanning them for garbage takes a quarter of its time."""
    if module in sys.modules or not gc.isenabled():
        return importlib.import_module(module)
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.freeze()
        gc.set_threshold(100_000)  # tracing makes as many again
        gc.enable()


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)  # clear of any progress bar
