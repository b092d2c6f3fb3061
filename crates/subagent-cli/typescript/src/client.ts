/** The connection to `subagent acp`. */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import * as acp from "@agentclientprotocol/sdk";
import { z } from "zod";
import { translate } from "./errors.js";
import { type Answer, type ApprovalHandler, Run } from "./run.js";
import type * as wire from "./types.js";

/** Where the runs work, and the flags of `subagent acp`. */
export interface Connection {
  cwd?: string;
  config?: string;
  provider?: string;
  tool?: string;
  /** The command, in place of the one in this package. */
  command?: string;
}

/** The options of `subagent run`, and what only a program can give. */
export interface Options<T> extends wire.RunOptions {
  /** The type that the answer must have. */
  output?: z.ZodType<T>;
  /** In the mode `ask`, a request is allowed only if this gives `true`. */
  onApproval?: ApprovalHandler;
  mcpServers?: acp.McpServer[];
  /** Cancels the run, and any reply to it. */
  signal?: AbortSignal;
}

export type ReviewOptions = Omit<wire.ReviewParams, "cwd">;

function installedCommand(): string {
  const name = process.platform === "win32" ? "subagent.exe" : "subagent";
  const own = fileURLToPath(new URL(`../${name}`, import.meta.url));
  return existsSync(own) ? own : name;
}

/** One server, for any number of runs. Closing it ends them, and so does the death of this process. */
export class Subagent implements AsyncDisposable {
  readonly #runs = new Map<string, Run<unknown>>();
  readonly #server: acp.ClientContext;
  readonly #exit: Promise<unknown>;

  private constructor(
    private readonly child: ChildProcess & { stdin: Writable; stdout: Readable },
    private readonly cwd: string,
  ) {
    this.#exit = once(child, "close");
    const output = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
    this.#server = acp
      .client({ name: "subagent" })
      .onRequest("session/request_permission", ({ params }) => this.#decide(params))
      .onNotification(
        "_subagent/event",
        (params: unknown) => params as wire.EventParams,
        ({ params }) => this.#runs.get(params.sessionId)?.add(params.event),
      )
      .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), output)).agent;
  }

  static async connect({ cwd = ".", command, ...flags }: Connection = {}): Promise<Subagent> {
    const given = Object.entries(flags).filter(([, value]) => value !== undefined);
    const args = ["acp", ...given.map(([name, value]) => `--${name}=${value}`)];
    const child = spawn(command ?? installedCommand(), args, {
      stdio: ["pipe", "pipe", "inherit"],
    });
    await once(child, "spawn");
    const client = new Subagent(child, resolve(cwd));
    await client.#server.request("initialize", { protocolVersion: 1 }).catch(translate);
    return client;
  }

  /** Ends the runs, but for detached ones, and resolves once they are gone. */
  async close(): Promise<void> {
    this.child.stdin.end();
    await this.#exit;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Starts a run. */
  async start<T = string>(task: string, options: Options<T> = {}): Promise<Run<T>> {
    const { output, onApproval: _, mcpServers = [], signal, ...rest } = options;
    signal?.throwIfAborted();
    const subagent: wire.RunOptions = { ...rest, keep: rest.keep ?? false, events: true };
    if (output) subagent.outputSchema = z.toJSONSchema(output, { io: "input" });
    const params = { cwd: this.cwd, mcpServers, _meta: { subagent } };
    const { sessionId } = await this.#server
      .request<acp.NewSessionResponse>("session/new", params)
      .catch(translate);

    const read = (text: string) => (output ? output.parse(JSON.parse(text)) : (text as T));
    const run = new Run(this.#server, sessionId, task, read, { ...options, keep: subagent.keep });
    this.#runs.set(sessionId, run);
    const finish = () => {
      if (subagent.keep) return;
      this.#runs.delete(sessionId);
      this.#server.request("session/close", { sessionId }).catch(() => {});
    };
    run.answer().then(finish, finish);
    return run;
  }

  /** Like `start`, and waits for the answer. */
  async run<T = string>(task: string, options: Options<T> = {}): Promise<Answer<T>> {
    return (await this.start(task, options)).answer();
  }

  /** The recorded runs of the workspace, newest first. */
  async runs(limit?: number): Promise<wire.ListedRun[]> {
    return (await this.#call<wire.RunList>("list", { cwd: this.cwd, limit })).runs;
  }

  /** The edits of a run in a copy, as a patch. */
  async diff(run: number): Promise<string> {
    return (await this.#call<wire.Diff>("diff", { run })).patch;
  }

  /** Checks those edits on today's checkout, by default with the run's own check. */
  check(run: number, command?: string): Promise<wire.Verdict> {
    return this.#call("check", { run, cwd: this.cwd, check: command });
  }

  /** Merges those edits into the checkout, all or nothing. */
  apply(run: number): Promise<wire.Applied> {
    return this.#call("apply", { run, cwd: this.cwd });
  }

  /** Takes them back, and keeps what was changed since. */
  undo(run: number): Promise<wire.Changes> {
    return this.#call("undo", { run, cwd: this.cwd });
  }

  /** Reviews the uncommitted changes, or those that are named. */
  review(options: ReviewOptions = {}): Promise<wire.Reviewed> {
    return this.#call("review", { ...options, cwd: this.cwd });
  }

  #call<Result>(method: string, params: object): Promise<Result> {
    return this.#server.request<Result>(`_subagent/${method}`, params).catch(translate);
  }

  async #decide(request: acp.RequestPermissionRequest): Promise<acp.RequestPermissionResponse> {
    const handler = this.#runs.get(request.sessionId)?.options.onApproval;
    const isAllowed = (await handler?.(request._meta?.subagent as wire.Approval)) === true;
    return { outcome: { outcome: "selected", optionId: isAllowed ? "allow" : "deny" } };
  }
}
