// sudo_exec for Pi. All the work is done by "daemonsudo sudo", which runs as a
// child for the length of the session. This file passes it the model's calls,
// and shows its questions (the card, then the password) in Pi's own UI.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { decodePrintableKey, matchesKey } from "@earendil-works/pi-tui";

type Settings = { enabled?: unknown; ttlMs?: unknown; defaultTimeoutMs?: unknown };
type Result = { content: { type: "text"; text: string }[]; isError?: boolean };
/** A line from the door on descriptor 3. One without a kind withdraws the last. */
type Question = { id: string; kind?: "approve" | "password"; text: string };
type Door = { ended: boolean; call(args: unknown, signal?: AbortSignal): Promise<Result>; close(): void };

/** command is the binary, followed by the flags that pin its ledger and policy. */
export function registerSudo(pi: ExtensionAPI, command: string[]): void {
  const [binary, ...flags] = command;
  let door: Door | undefined;
  let last: Promise<unknown> = Promise.resolve();

  const settings = (): Settings => {
    const all = pi.getSettings() as { "archimedes.sudo"?: Settings; archimedes?: { sudo?: Settings } };
    return { ...all.archimedes?.sudo, ...all["archimedes.sudo"] };
  };

  const run = (args: unknown, signal: AbortSignal | undefined, ctx: ExtensionContext): Promise<Result> => {
    const { enabled, ttlMs, defaultTimeoutMs } = settings();
    if (enabled === false) return Promise.resolve(failure("sudo_exec is turned off by archimedes.sudo.enabled"));
    if (!door || door.ended) {
      const argv = ["sudo", ...flags];
      if (ttlMs !== undefined) argv.push(`--ttl=${ttlMs}ms`);
      if (defaultTimeoutMs !== undefined) argv.push(`--timeout=${defaultTimeoutMs}ms`);
      // In RPC mode hasUI is true, but nothing can be drawn.
      if (ctx.mode === "tui") argv.push("--pi");
      door = openDoor(binary, argv, ctx);
    }
    return door.call(args, signal);
  };

  // The password lives in the door's process, and goes with it.
  const closeDoor = () => {
    door?.close();
    door = undefined;
  };
  pi.on("session_shutdown", closeDoor);

  // Settings cannot be read while extensions load.
  pi.on("session_start", () => {
    closeDoor();
    if (settings().enabled === false) return;
    pi.registerTool({
      name: "sudo_exec",
      label: "sudo",
      description:
        "Run one command as root, after a person has approved it. Use this instead of sudo in the shell. " +
        "There is no shell: quotes group words, and nothing is expanded. For pipes or redirections, run sh -c '...'. " +
        "Never ask for the password in chat.",
      parameters: {
        type: "object",
        properties: {
          command: { type: "string", description: "The program and its arguments, without a leading sudo" },
          reason: { type: "string", description: "Why root is needed, for the person who approves" },
          timeoutMs: { type: "integer", description: "How long the command may run, in milliseconds" },
        },
        required: ["command", "reason"],
      } as never,
      async execute(_id, args, signal, _onUpdate, ctx) {
        // One call at a time, since the screen holds one question.
        const result = last.then(() => run(args, signal, ctx));
        last = result.catch(() => {});
        const { content, isError } = await result;
        return { content, details: {}, isError };
      },
    });
  });

  pi.registerCommand("sudo", {
    description: "Show whether a sudo password is cached; /sudo forget clears it",
    async handler(args, ctx) {
      const word = args.trim().toLowerCase() || "status";
      if (word !== "status" && word !== "forget") return ctx.ui.notify("usage: /sudo [forget]", "error");
      const { stdout, stderr, code } = await pi.exec(binary, ["sudo", word, ...flags]);
      ctx.ui.notify((stdout + stderr).trim() || `cannot run ${binary}`, code === 0 ? "info" : "error");
    },
  });
}

function failure(text: string): Result {
  return { content: [{ type: "text", text: `daemonsudo: ${text}` }], isError: true };
}

/** Starts the door. Calls go over MCP, and questions and answers over descriptor 3. */
function openDoor(binary: string, argv: string[], ctx: ExtensionContext): Door {
  const child = spawn(binary, argv, { cwd: ctx.cwd, stdio: ["pipe", "pipe", "pipe", argv.includes("--pi") ? "pipe" : "ignore"] });
  const send = (message: object) => child.stdin?.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let id = 0;
  let settle: (result: Result) => void = () => {};
  let dialog = new AbortController();

  // Once the door has answered, its stderr holds approval links, which the model must not read.
  let answered = false;
  let complaint = "";
  child.stderr?.on("data", (text) => answered || (complaint += text));
  child.stdin?.on("error", () => {}); // "close" follows
  child.on("error", (error) => (complaint = error.message));
  child.on("close", () => {
    door.ended = true;
    dialog.abort();
    settle(failure(answered ? "the sudo door ended; the command may still be running" : `the sudo door did not start: ${complaint}`));
  });

  const started = new Promise<void>((resolve) => {
    createInterface({ input: child.stdout as Duplex }).on("line", (line) => {
      const reply: { id?: number; result?: Result; error?: { message: string } } = JSON.parse(line);
      answered = true;
      if (reply.id === 0) resolve();
      else if (reply.id === id) settle(reply.result ?? failure(`${reply.error?.message}`));
    });
  });
  send({ id, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "pi", version: "" } } });

  const side = child.stdio[3] as Duplex | null;
  let onScreen = Promise.resolve();
  if (side) {
    createInterface({ input: side })
      .on("error", () => {})
      .on("line", async (line) => {
        const question: Question = JSON.parse(line);
        dialog.abort();
        if (!question.kind) return;
        const { signal } = (dialog = new AbortController());
        const typed = onScreen.then(() => (signal.aborted ? "" : ask(ctx, question, signal)));
        onScreen = typed.then(() => {});
        const answer = Buffer.from(`${question.id} ${await typed}\n`);
        if (!signal.aborted) side.write(answer, () => answer.fill(0));
      });
  }

  const door: Door = {
    ended: false,
    close: () => child.stdin?.end(),
    call: (args, signal) =>
      new Promise((resolve) => {
        const requestId = ++id;
        const cancel = () => {
          send({ method: "notifications/cancelled", params: { requestId } });
          settle(failure("cancelled; if the command had started it may still be running, and its receipt will say"));
        };
        settle = (result) => {
          signal?.removeEventListener("abort", cancel);
          resolve(result);
        };
        if (signal?.aborted) return cancel();
        signal?.addEventListener("abort", cancel);
        void started.then(() => signal?.aborted || send({ id: requestId, method: "tools/call", params: { name: "sudo_exec", arguments: args } }));
      }),
  };
  return door;
}

/**
 * Breaks a line without dropping its spaces, and indents the rest so that it
 * cannot pass for a label. Characters outside ASCII count as two columns.
 */
function rows(line: string, width: number): string[] {
  const out = [""];
  let used = 0;
  for (const character of line) {
    const columns = character < "\x80" ? 1 : 2;
    if (used + columns > width) {
      out.push("      > ");
      used = 8;
    }
    out[out.length - 1] += character;
    used += columns;
  }
  return out;
}

/**
 * Shows a question and reads one line. Escape gives "", which means no.
 *
 * Keys meant for something else are dropped until the keyboard is still: before
 * a card takes answers, since a "yes" may be meant for the chat, and after a
 * password prompt is withdrawn, since the rest would go to the model.
 */
function ask(ctx: ExtensionContext, { kind, text }: Question, signal: AbortSignal): Promise<string> {
  return ctx.ui.custom<string>((tui, _theme, _keys, done) => {
    const typed: string[] = [];
    let shownWhole = false;
    let dropping: NodeJS.Timeout | undefined;
    const finish = (answer: string) => {
      clearTimeout(dropping);
      signal.removeEventListener("abort", withdraw);
      typed.fill("");
      done(answer);
    };
    const withdraw = () => {
      if (kind === "approve") return finish("");
      dropping = setTimeout(() => finish(""), 1500);
      tui.requestRender();
    };
    if (kind === "approve") {
      dropping = setTimeout(() => {
        dropping = undefined;
        tui.requestRender();
      }, 400);
    }
    signal.addEventListener("abort", withdraw);
    if (signal.aborted) withdraw();
    return {
      invalidate() {},
      render(width) {
        const wrap = (lines: string) => lines.split("\n").flatMap((line) => rows(line, width));
        const card = wrap(text);
        if (kind === "password" && dropping) return wrap("The sudo password is no longer wanted.");
        if (kind === "password") return [...card, ...wrap(`sudo password (Esc declines): ${"*".repeat(Math.min(typed.length, 40))}`)];
        shownWhole = card.length + 6 <= tui.terminal.rows; // the prompt and Pi's footer take the rest
        if (!shownWhole) return wrap('This sudo_exec call does not fit the window. Enlarge it, or decide in "daemonsudo approve". Esc denies.');
        if (dropping) return card;
        return [...card, ...wrap(`Run this as root? y or n, then Enter: ${typed.join("")}`)];
      },
      handleInput(data) {
        if (matchesKey(data, "escape") || matchesKey(data, "ctrl+c")) return finish("");
        if (dropping) dropping.refresh();
        else if (matchesKey(data, "enter")) {
          const line = typed.splice(0).join("");
          if (kind === "password" && line !== "") return finish(line);
          if (kind === "approve" && /^no?$/i.test(line.trim())) return finish("");
          if (kind === "approve" && /^y(es)?$/i.test(line.trim()) && shownWhole) return finish("y");
        } else if (matchesKey(data, "backspace")) typed.pop();
        else if (matchesKey(data, "ctrl+u")) typed.length = 0;
        else {
          // Password managers often copy a line break too.
          const pasted = /^\x1b\[200~(.*?)[\r\n]*\x1b\[201~$/s.exec(data)?.[1];
          const keys = pasted ?? decodePrintableKey(data) ?? data;
          if (!/[\x00-\x08\x0a-\x1f\x7f]/.test(keys)) typed.push(...keys);
          else if (pasted !== undefined) ctx.ui.notify("The pasted text has several lines or control characters, and was ignored.", "warning");
        }
        tui.requestRender();
      },
    };
  });
}
