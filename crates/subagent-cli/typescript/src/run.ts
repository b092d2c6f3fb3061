/** One delegation while it works, and its answer. */

import { setImmediate } from "node:timers/promises";
import type { ClientContext, PromptResponse } from "@agentclientprotocol/sdk";
import { Cancelled, Failed, Refused, translate } from "./errors.js";
import type { Approval, Event, RunResult } from "./types.js";

/** How many events wait for their reader before the oldest is dropped. */
const KEPT_EVENTS = 2048;

export type ApprovalHandler = (approval: Approval) => boolean | Promise<boolean>;

/** What a completed run gives. `value` is the text, unless an `output` type was named. */
export class Answer<T> {
  constructor(
    readonly text: string,
    readonly value: T,
    readonly result: RunResult,
  ) {}

  /** The run's number, for `diff`, `check`, `apply` and `undo`. */
  get run(): number {
    if (this.result.run == null) throw new Refused("that run was not recorded");
    return this.result.run;
  }
}

/** A delegation at work. Iterate it for its events, and await `answer()` for its end. */
export class Run<T> implements AsyncIterable<Event> {
  #events: Event[] = [];
  #missed = 0;
  #isOver = false;
  #hasConversation = false;
  #readers: Array<() => void> = [];
  #prompt: Promise<Answer<T>>;

  /** @internal */
  constructor(
    private readonly server: ClientContext,
    private readonly sessionId: string,
    task: string,
    private readonly read: (text: string) => T,
    readonly options: { keep?: boolean | null; signal?: AbortSignal; onApproval?: ApprovalHandler },
  ) {
    this.#prompt = this.#begin(task);
  }

  /** Waits for the end, and throws unless the run completed. */
  answer(): Promise<Answer<T>> {
    return this.#prompt;
  }

  /** Adds to the running turn, and resolves once the agent has the text. */
  async steer(text: string): Promise<void> {
    const params = { sessionId: this.sessionId, prompt: [{ type: "text", text }] };
    const steering = this.server.request<{ outcome: string }>("_session/steering", params);
    if ((await steering.catch(translate)).outcome !== "injected") {
      throw new Refused("that run is over; reply to it if it was kept");
    }
  }

  /** Asks the run to end. `answer()` then throws `Cancelled`. */
  cancel(): Promise<void> {
    return this.server.notify("session/cancel", { sessionId: this.sessionId }).catch(translate);
  }

  /** Has one more turn of a run that was started with `keep`, and is over. */
  async reply(task: string): Promise<Answer<T>> {
    if (!this.#isOver) throw new Refused("that run is still at work; steer it, or wait for it");
    if (!this.options.keep) throw new Refused("that run was not started with `keep`");
    if (!this.#hasConversation) {
      throw new Refused("that run ended before its agent got the task; start it anew");
    }
    this.options.signal?.throwIfAborted();
    this.#prompt = this.#begin(task);
    return this.#prompt;
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Event> {
    while (this.#events.length > 0 || !this.#isOver) {
      if (this.#missed > 0) {
        const count = this.#missed;
        this.#missed = 0;
        yield { type: "missed", count };
      }
      const event = this.#events.shift();
      if (event) yield event;
      else await new Promise<void>((wake) => this.#readers.push(wake));
    }
  }

  /** @internal */
  add(event: Event): void {
    if (this.#events.push(event) > KEPT_EVENTS) {
      this.#events.shift();
      this.#missed += 1;
    }
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#readers.splice(0)) wake();
  }

  #begin(task: string): Promise<Answer<T>> {
    this.#isOver = false;
    const { signal } = this.options;
    const cancel = () => void this.cancel().catch(() => {});
    const prompt = this.#ask(task).finally(async () => {
      signal?.removeEventListener("abort", cancel);
      // The events that came before the reply are handled first.
      await setImmediate();
      this.#isOver = true;
      this.#wake();
    });
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const note = (ending: { result?: RunResult }) => {
      this.#hasConversation ||= Boolean(ending.result?.conversation);
    };
    // This also handles a failure, since whoever cancels a run need not ask for its answer.
    prompt.then(note, note);
    return prompt;
  }

  async #ask(text: string): Promise<Answer<T>> {
    const params = { sessionId: this.sessionId, prompt: [{ type: "text" as const, text }] };
    const response = await this.server
      .request<PromptResponse>("session/prompt", params)
      .catch(translate);
    const result = response._meta?.subagent as RunResult;
    if (result.stopReason === "aborted") throw new Cancelled("the run was cancelled", result);
    if (result.stopReason !== "completed") {
      throw new Failed(result.diagnostic ?? result.stopReason, result);
    }
    const answer = result.output.map((block) => block.text).join("\n\n");
    try {
      return new Answer(answer, this.read(answer), result);
    } catch (error) {
      throw new Failed(`the answer does not fit its type: ${error}`, result);
    }
  }
}
