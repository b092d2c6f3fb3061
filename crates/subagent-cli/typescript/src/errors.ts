/** What a call throws. */

import { RequestError } from "@agentclientprotocol/sdk";
import type { ErrorData, FailureClass, RunResult } from "./types.js";

/** Its message has causes and paths, and is for you. `diagnostic` is for a parent model. */
export class SubagentError extends Error {
  readonly failureClass?: FailureClass;
  readonly diagnostic?: string;

  constructor(
    message: string,
    readonly result?: RunResult,
  ) {
    super(message);
    this.name = new.target.name;
    this.failureClass = result?.failure?.class;
    this.diagnostic = result?.diagnostic ?? undefined;
  }
}

/** It cannot be done as it was asked. No task was sent, and nothing was changed. */
export class Refused extends SubagentError {}
/** The run went wrong. `failureClass` says whether to try again. */
export class Failed extends SubagentError {}
/** The edits do not fit the checkout, which is as it was. */
export class Conflict extends SubagentError {}
/** The run was cancelled. */
export class Cancelled extends SubagentError {}

/** Throws the error of a call of the server as one of ours. */
export function translate(error: unknown): never {
  if (!(error instanceof RequestError)) {
    throw new Failed(`\`subagent acp\` has ended; its stderr says why (${error})`);
  }
  const data = (error.data as { subagent?: ErrorData } | undefined)?.subagent;
  const kind = { refused: Refused, conflict: Conflict, failed: Failed }[data?.kind ?? "failed"];
  throw new kind(error.message, data?.result ?? undefined);
}
