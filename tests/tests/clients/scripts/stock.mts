// The official client, with no knowledge of us.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const child = spawn("subagent", ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
const output = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
const updates: acp.SessionUpdate[] = [];
const { agent } = acp
  .client({ name: "editor" })
  .onNotification("session/update", ({ params }) => void updates.push(params.update))
  .onRequest("session/request_permission", ({ params }) => {
    console.log("asked");
    const optionId = params.options.find((it) => it.kind === "allow_once")?.optionId ?? "";
    return { outcome: { outcome: "selected", optionId } };
  })
  .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), output));

await agent.request("initialize", { protocolVersion: 1 });
const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });
const choice = { sessionId, configId: "provider", value: "claude" };
await agent.request("session/set_config_option", choice);
const prompt = (text: string) =>
  agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
const { stopReason } = await prompt("Run: touch approved");
const texts = updates.map((it) =>
  it.sessionUpdate === "agent_message_chunk" && it.content.type === "text" ? it.content.text : "",
);
console.log(stopReason, texts.join(""), updates[0].sessionUpdate);
await prompt("Fail.").catch(() => console.log("error"));
child.stdin.end();
