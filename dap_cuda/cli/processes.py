"""`dap-cuda processes`: what there is to attach to, for an editor's picker."""

import json
import os
import shlex

import psutil

from dap_cuda.targets.processes import has_started_cuda

REPORT_VERSION = 1


def processes(as_json: bool) -> int:
    me = psutil.Process()
    # Stopping one of these would stop the debugger.
    excluded = {me.pid, *(each.pid for each in me.parents())}
    found = []
    for process in psutil.process_iter(["name", "cmdline", "uids", "create_time"]):
        info = process.info
        is_allowed = info["uids"] and os.geteuid() in (0, info["uids"].real)
        if process.pid not in excluded and info["cmdline"] and is_allowed:
            found.append(
                (has_started_cuda(process.pid), info["create_time"] or 0, process.pid, info)
            )
    rows = [
        {"pid": pid, "name": info["name"], "command": shlex.join(info["cmdline"]), "usesCuda": uses}
        for uses, _, pid, info in sorted(found, reverse=True)
    ]
    if as_json:
        print(json.dumps({"version": REPORT_VERSION, "processes": rows}, indent=2))
        return 0
    for row in rows:
        command = "".join(each if each.isprintable() else "?" for each in row["command"])
        print(f"{row['pid']:>7} {'CUDA' if row['usesCuda'] else '':4} {command}")
    return 0
