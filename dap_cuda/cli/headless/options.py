"""The headless commands' options. This is read at each start-up, so it imports little."""

import argparse
import signal

OUT = "dap-cuda-watch"
_LOOK_SIGNALS = ("HUP", "QUIT", "USR1", "USR2", "PWR", "WINCH")


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    run = _add_launcher(
        commands, "run", "run a program with no editor, and report each stop or fault"
    )
    check = _add_launcher(commands, "check", "run a program under every check, in three runs")
    replay = commands.add_parser("replay", help="run a captured launch, without its program")
    replay.add_argument("captured", metavar="DIR", help="a folder made by --capture or -capture")
    for each in (run, check, replay):
        _add_launch_options(each)
    for each in (run, check):
        each.add_argument(
            "--capture", dest="capture_launch", metavar="KERNEL#N", help="save that launch in --out"
        )
    attach = commands.add_parser("attach", help="report where a running process is, and detach")
    attach.add_argument("--pid", metavar="N", help="the process")
    attach.add_argument("process", nargs="?", metavar="PID", help="the same as --pid")
    attach.add_argument("--wait", action="store_true", help="wait for a fault first")
    core = commands.add_parser("core", help="report what is in a GPU core dump")
    core.add_argument("file", nargs="?", help="plain, .gz or .xz, or a folder made by --dump")
    for live in (run, check, attach):
        server = live.add_mutually_exclusive_group()
        server.add_argument("--ssh", metavar="HOST", help="do it on that machine")
        server.add_argument("--remote", metavar="HOST:PORT", help="use a listening cuda-gdbserver")
        server.add_argument("--server", metavar="COMMAND", help="start one that speaks on stdio")
        live.add_argument("--sysroot", metavar="DIR", help="a copy of that machine's libraries")
    for live in (run, check, replay, attach):
        live.add_argument("--dump", metavar="DIR", help="save a GPU core dump of a fault or hang")
        live.add_argument(
            "--timeout", metavar="SECONDS", type=_seconds, help="then report, and end"
        )
        live.add_argument(
            "--max-stops", metavar="N", type=_count, help="breakpoint hits, or findings, to report"
        )
        where = "stop at FILE:LINE or a function; may end in `if COND`"
        _add_repeated(live, "--break", "breaks", "WHERE", where)
    core.set_defaults(breaks=[])
    for each in (run, check, replay, attach, core):
        _add_common(each)
    _add_job_commands(commands)


def _add_job_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    watch = commands.add_parser(
        "watch",
        help="run a job at full speed, and report a fault or a hang",
        usage="dap-cuda watch [options] -- COMMAND [ARGS...]",
    )
    watch.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="COMMAND ARGS", help="a program or a launcher"
    )
    watch.add_argument("--out", metavar="DIR", default=OUT, help=f"default: {OUT}")
    watch.add_argument("--timeout", metavar="SECONDS", type=_seconds, help="then report, and end")
    watch.add_argument(
        "--kill-after", metavar="SECONDS", type=_seconds, help="time to end in, after --timeout"
    )
    watch.add_argument(
        "--stall", metavar="SECONDS", type=_seconds, help="report after so long with no progress"
    )
    watch.add_argument(
        "--signal", metavar="NAME", type=_signal, help="report at this signal, such as USR2"
    )
    report = commands.add_parser("report", help="merge what the ranks of a watched job left")
    report.add_argument("folder", metavar="DIR", help="that of --out, or one of CUDA core dumps")
    report.add_argument(
        "--look", action="store_true", help="first ask a running job where each rank is"
    )
    report.add_argument("--cwd", metavar="DIR", help="where the sources of plain core dumps are")
    for each in (watch, report):
        _add_output(each)


def _add_launcher(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, text: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=text, usage=f"dap-cuda {name} [options] -- PROGRAM [ARGS...]"
    )
    parser.add_argument(
        "words",
        nargs=argparse.REMAINDER,
        metavar="PROGRAM ARGS",
        help="an executable, a script, or a python command",
    )
    parser.add_argument("--ranks", metavar="N,N", help="debug only these workers, or `none`")
    parser.add_argument(
        "--triton-interpreter",
        action="store_const",
        const=True,
        help="run Triton's kernels in Python, with no GPU",
    )
    return parser


def _add_launch_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check",
        dest="checks",
        action="extend",
        type=check_names,
        metavar="A,B",
        help="the checks to make, of bounds, nan, race, init and launch",
    )
    parser.add_argument(
        "--kill-after", metavar="SECONDS", type=_seconds, help="time to end in, once it is asked to"
    )
    what = "keep these values of every thread, in --out"
    _add_repeated(parser, "--record", "records", "'FILE:LINE EXPR; EXPR'", what)
    what = "stop in the thread that stores there"
    _add_repeated(parser, "--break-write", "writes", "KERNEL:ARG[INDEX]", what)
    parser.add_argument("--out", metavar="DIR", help="for a capture, records or a replay's arrays")
    parser.add_argument(
        "--max-kept-mib", metavar="N", type=_count, help="the most that a capture's arrays may take"
    )


def _add_repeated(
    parser: argparse.ArgumentParser, flag: str, destination: str, shown: str, text: str
) -> None:
    parser.add_argument(
        flag, dest=destination, action="append", default=[], metavar=shown, help=text
    )


def _add_common(parser: argparse.ArgumentParser) -> None:
    _add_repeated(parser, "--print", "prints", "EXPR", "evaluate this at each stop")
    where = "where a folder of sources is now"
    _add_repeated(parser, "--source-map", "source_map", "THERE=HERE", where)
    _add_output(parser)
    parser.add_argument("--cwd", metavar="DIR", help="the working folder, and where sources are")
    parser.add_argument("--config", metavar="FILE", help="start from a launch.json")
    parser.add_argument("--name", help="the configuration in it")
    parser.add_argument("--log", metavar="FILE", help="append the DAP and MI traffic there")


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="leave no frame, thread or local out"
    )


def check_names(text: str) -> list[str]:
    from dap_cuda.protocol.config import CHECKS

    names = [each.strip() for each in text.split(",")]
    for name in names:
        if name not in CHECKS:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(CHECKS)}")
    return names


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return float(text)


def _signal(text: str) -> int:
    numbers = {name: signal.Signals[f"SIG{name}"].value for name in _LOOK_SIGNALS}
    numbers |= {str(each): each for each in numbers.values()}
    if (number := numbers.get(text.upper().removeprefix("SIG"))) is None:
        raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(_LOOK_SIGNALS)}")
    return number


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)
