"""Faults in PyTorch's own kernels, in the terms of the Python line that launched them."""

import pytest

from tests.data.bad_elements import CAUSES, PROGRAM
from tests.support import Marked, command_line, needs, python_config, reported

pytestmark = [pytest.mark.gpu, needs("torch")]
TOKEN, COMPILED, GRAPH = (
    Marked(f"torch/{each}.py") for each in ("token_id", "compiled_index", "freed_in_graph")
)


def only_stop(env, program, *arguments):
    status, report = reported(env, "run", "--", program.path, *arguments)
    (stop,) = report["stops"]
    assert (status, stop["place"]["path"]) == (1, program.path)
    return stop


@pytest.mark.parametrize("case", CAUSES)
def test_an_assert_names_the_element(adapter_env, case):
    stop = only_stop(adapter_env, PROGRAM, case)
    assert stop["detail"].startswith(CAUSES[case])
    assert stop["place"]["line"] == getattr(PROGRAM, case)


def test_another_op_has_its_tensors_listed(adapter_env):
    assert "`flag` is bool (1,)" in only_stop(adapter_env, PROGRAM, "other")["detail"]


async def test_a_backward_pass_is_traced_to_its_call(dap):
    await dap.start(python_config(PROGRAM, "backward"))
    await dap.halt()
    assert ("[Launched by Python's autograd thread]", 0) in dap.places()
    assert ("backward", PROGRAM.backward) in dap.places()
    assert any("autograd thread" in each["name"] for each in await dap.threads())


def test_a_report_fits_one_screen(adapter_env):
    stderr = command_line(adapter_env, "run", "--", TOKEN.path).stderr
    # What comes before is the program's own output.
    text = stderr.partition("Device assert failed")[2]
    assert "`tokens[1, 5]` is 130, and `table.weight` has 128 rows." in text
    assert f"> {TOKEN.here}  hidden = table(tokens)" in text
    assert text.count("Assertion") <= 1
    assert len(text.splitlines()) <= 30


def test_a_compiled_functions_fault_is_on_the_users_line(adapter_env):
    stop = only_stop(adapter_env, COMPILED)
    assert stop["detail"].startswith("`chosen[9]` is 8, and the axis has 8 entries.")
    assert stop["place"]["line"] == COMPILED.here


async def test_a_compiled_function_stops_at_a_breakpoint(dap):
    await dap.start(python_config(COMPILED), {COMPILED.path: [COMPILED.here]})
    assert (await dap.halt(), dap.stop["reason"]) == (COMPILED.here, "breakpoint")
    assert dap.top["name"].startswith("route [triton_")
    await dap.console("-compiled")
    await dap.halt()
    assert "/inductor/" in dap.top["source"]["path"]


def test_a_fault_in_a_graph_names_the_line_that_recorded_it(adapter_env):
    stop = only_stop(adapter_env, GRAPH)
    assert stop["related"] == [{"role": "recorded", "path": GRAPH.path, "line": GRAPH.recorded}]
    assert stop["place"]["line"] == GRAPH.here
