// Has each agent start a command that never ends.
import { Subagent } from "subagent";

const agents = await Subagent.connect();
for (const provider of ["codex", "claude"]) {
  const task = `Run: echo > ${provider}; sleep 1000`;
  await agents.start(task, { provider, permissionMode: "workspace-write" });
}
