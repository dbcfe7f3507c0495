"""The order in which an adapter may send its messages."""

STARTS = ("configurationDone", "restart")
RESUMES = ("continue", "next", "stepIn", "stepOut")


class Order:
    """Follows what an editor would believe: `state` is new, running, stopped, exited or ended."""

    def __init__(self):
        self.state = "new"
        self.thread = 1
        self.stops = 0
        self.faults = []
        self._is_initialized = False
        # Between a resume's response and the `continued` that may follow it.
        self._is_leaving = False

    def see(self, message):
        if message["type"] == "response":
            self._on_response(message["command"], message["success"])
        elif message["type"] == "event":
            self._on_event(message["event"], message.get("body", {}))

    def _require(self, name, *states):
        if self.state not in states:
            self.faults.append(f"{name} while {self.state}")

    def _on_response(self, command, is_granted):
        self._is_initialized |= command == "initialize"
        if command in STARTS and is_granted and (self.state == "new" or command == "restart"):
            self.state, self._is_leaving = "running", True
        elif command == "restart" and self.state in ("exited", "ended"):
            self.state = "ended again"  # A restart that fails may say so once more.
        elif command in RESUMES and is_granted:
            self._require(f"{command} granted", "stopped")
            self.state, self._is_leaving = "running", True
        elif command in ("scopes", "variables") and is_granted:
            self._require(f"{command} granted", "stopped")

    def _on_event(self, name, body):
        if not self._is_initialized:
            self.faults.append(f"{name} before the answer to initialize")
        if name == "stopped":
            self._require(name, "running", "stopped")
            self.state, self.thread, self._is_leaving = "stopped", body["threadId"], False
            self.stops += 1
        elif name == "continued":
            self._require(name, "stopped", *["running"] * self._is_leaving)
            self.state, self._is_leaving = "running", False
        elif name == "exited":
            self._require(name, "new", "running", "stopped", "ended again")
            self.state = "exited"
        elif name == "terminated":
            self._require(name, "new", "running", "stopped", "exited", "ended again")
            self.state = "ended"
        elif name in ("process", "cuda/focusChanged"):
            self._require(name, "running", "stopped")
