//! Tells Zed how to start `dap-cuda`.

use zed_extension_api::{
    self as zed, serde_json, DebugAdapterBinary, DebugTaskDefinition,
    StartDebuggingRequestArguments, StartDebuggingRequestArgumentsRequest as Request, Worktree,
};

struct DapCuda;

impl zed::Extension for DapCuda {
    fn new() -> Self {
        Self
    }

    fn dap_request_kind(&mut self, _: String, config: serde_json::Value) -> zed::Result<Request> {
        match config["request"].as_str() {
            Some("launch") => Ok(Request::Launch),
            Some("attach") => Ok(Request::Attach),
            _ => Err(r#"Set "request" to "launch" or "attach"."#.into()),
        }
    }

    fn get_dap_binary(
        &mut self,
        name: String,
        task: DebugTaskDefinition,
        configured_path: Option<String>,
        worktree: &Worktree,
    ) -> zed::Result<DebugAdapterBinary> {
        let command = configured_path
            .or_else(|| worktree.which("dap-cuda"))
            .ok_or("dap-cuda is not on PATH. Give its path in the setting dap.dap-cuda.binary.")?;
        let config = serde_json::from_str(&task.config).map_err(|error| error.to_string())?;
        Ok(DebugAdapterBinary {
            command: Some(command),
            arguments: Vec::new(),
            envs: worktree.shell_env(),
            cwd: Some(worktree.root_path()),
            connection: None,
            request_args: StartDebuggingRequestArguments {
                request: self.dap_request_kind(name, config)?,
                configuration: task.config,
            },
        })
    }
}

zed::register_extension!(DapCuda);
