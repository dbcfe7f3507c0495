"""What clients that CI cannot run need, by their source: dape 0.27, Zed, and Helix after 25.07."""

import pytest

from dap_cuda.editor.clients import client_for
from dap_cuda.protocol.config import LaunchConfig, parse_config
from dap_cuda.protocol.dap import InitializeArguments

# dape's `output` handler drops every other category.
SHOWN_BY_DAPE = ("stdout", "stderr", "console")


async def test_dape_is_shown_why_a_debug_session_ends(dap, host):
    # Lisp's nil is sent as false, and a request with nothing to say has no `arguments`.
    config = {"program": host, "args": False, "env": False, "stopOnEntry": True}
    await dap.start(config, clientID="dape", adapterID=None)
    await dap.halt()
    dap.debugger().kill()
    await dap.event("terminated")
    assert dap.output(*SHOWN_BY_DAPE).count("cuda-gdb was killed by signal 9") == 1


@pytest.mark.parametrize(("client", "times"), [("dape", 1), ("zed", 1), ("vscode", 0)])
async def test_a_start_that_fails_in_configuration_done_is_explained(dap, host, client, times):
    await dap.request("initialize", {"adapterID": "dap-cuda", "clientID": client})
    await dap.request("launch", {"program": host, "preRunCommands": ["nonsense"]})
    reason = await dap.refused("configurationDone")
    await dap.event("terminated")
    assert dap.output(*SHOWN_BY_DAPE).count(reason) == times


@pytest.mark.parametrize(
    ("client", "reasons"),
    [("vscode", []), ("neovim", ["pause"]), ("dape", ["pause"]), ("zed", ["pause", "exception"])],
)
def test_an_explanation_is_also_output_where_the_stop_does_not_show_it(client, reasons):
    translate = client_for(InitializeArguments(client)).translate
    for reason in ("pause", "exception"):
        stop = {"reason": reason, "threadId": 1, "description": "Title", "text": "Why."}
        output = [("output", {"category": "console", "output": "Title\nWhy.\n"})]
        assert list(translate("stopped", stop)) == output * (reason in reasons) + [
            ("stopped", stop)
        ]


async def test_helix_can_start_again_after_a_refused_launch(dap):
    await dap.request("initialize", {"adapterID": "dap-cuda", "clientID": "hx"})
    reason = await dap.refused("launch", {"program": "/no/such"})
    await dap.request("threads")
    # Only the last event stays in its status line.
    assert [each["event"] for each in dap.events[-2:]] == ["terminated", "output"]
    assert dap.events[-1]["body"]["output"] == reason + "\n"


def test_helixs_numbers_are_text_wherever_text_is_wanted():
    raw = {"program": 7, "args": ["-n", 8], "env": {"RANK": 0, "GONE": None}, "killAfter": 3}
    raw |= {"environment": [{"name": "A", "value": 1}], "target": {"command": ["server", 2]}}
    config, _ = parse_config(raw, LaunchConfig)
    assert (config.program, config.args, config.kill_after) == ("7", ["-n", "8"], 3)
    assert config.env == {"RANK": "0", "GONE": None}
    assert (config.environment[0].value, config.target.command) == ("1", ["server", "2"])
