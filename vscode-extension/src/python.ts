// The interpreter that the user has selected.
import * as vscode from "vscode";

interface PythonApi {
  environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
    resolveEnvironment(path: {
      path: string;
    }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
  };
}

/** With none, the adapter chooses. */
export async function selectedPython(folder?: vscode.WorkspaceFolder): Promise<string | undefined> {
  const extension = vscode.extensions.getExtension<PythonApi>("ms-python.python");
  if (!extension) return undefined;
  const { environments } = await extension.activate();
  const active = environments.getActiveEnvironmentPath(folder?.uri);
  return (await environments.resolveEnvironment(active))?.executable.uri?.fsPath;
}
