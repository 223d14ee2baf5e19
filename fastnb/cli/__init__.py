"""The ``fastnb`` command."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec

from fastnb.cli.arguments import build_parser
from fastnb.cli.terminal import InputError, print_message, translate_message

_EXTRA_MODULES = ("arff", "openpyxl", "pyarrow", "tqdm")


@contextlib.contextmanager
def _install_handlers() -> Iterator[None]:
    """Unwind the stack on SIGTERM, and print the library's warnings as messages."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: print_message(translate_message(message))
        yield


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program's name. By default, those of the process.
    """
    args = build_parser().parse_args(argv)
    try:
        # Commands are imported on use, so that --help imports neither NumPy nor Arrow.
        if args.command in ("demo", "warmup"):
            import_module(f"fastnb.{args.command}").run()
        elif all(map(find_spec, _EXTRA_MODULES)):
            with _install_handlers():
                import_module(f"fastnb.cli.commands.{args.command}").run_command(args)
        else:
            raise InputError(
                f"`fastnb {args.command}` needs the extra fastnb[cli]. "
                "In fastnb's source directory, run: pip install '.[cli]'"
            )
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (InputError, OSError, ValueError) as error:
        has_path = isinstance(error, OSError) and error.filename and error.strerror
        problem = f"{error.filename}: {error.strerror}" if has_path else error  # type: ignore[union-attr]
        print_message(f"error: {translate_message(problem)}")
        return 1
    return 0
