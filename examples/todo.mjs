#!/usr/bin/env node
// A shared to-do list in the terminal. It needs Node.js 18 and no packages: the daemon speaks
// JSON-RPC, one message a line, on a Unix socket.

import { once } from "node:events";
import net from "node:net";
import readline from "node:readline";

const DOC = "todo";
const HELP = "Commands: add TEXT, done N, move N TO, rm N. Ctrl+D quits.";

function socketPath({ CRDTD_SOCKET, CRDTD_HOME, XDG_RUNTIME_DIR }) {
  if (CRDTD_SOCKET) return CRDTD_SOCKET;
  if (CRDTD_HOME) return `${CRDTD_HOME}/crdtd.sock`;
  return `${XDG_RUNTIME_DIR ?? `/run/user/${process.getuid()}`}/crdtd/crdtd.sock`;
}

function quit(message) {
  console.error(message);
  process.exit(1);
}

/** Returns `call(method, params)`, which gives a promise of the result. */
function connect(path, onChanged) {
  const socket = net.connect(path);
  const waiting = new Map();
  let lastId = 0;
  const lost = () => quit(`No daemon answers on ${path}. Start one with \`crdtd run\`.`);
  socket.on("error", lost).on("close", lost);
  // Not readline: it also ends a line at U+2028, which JSON may hold.
  let unfinished = "";
  socket.setEncoding("utf8").on("data", (data) => {
    const lines = (unfinished + data).split("\n");
    unfinished = lines.pop();
    for (const { id, method, result, error } of lines.map((line) => JSON.parse(line))) {
      if (method === "changed") onChanged();
      if (error) waiting.get(id)?.reject(error);
      else waiting.get(id)?.resolve(result);
      waiting.delete(id);
    }
  });
  return (method, params) =>
    new Promise((resolve, reject) => {
      waiting.set(++lastId, { resolve, reject });
      socket.write(JSON.stringify({ jsonrpc: "2.0", id: lastId, method, params }) + "\n");
    });
}

/** Turns a command into an operation on the list that the user sees. */
function operation(line, items) {
  const [, verb, rest] = line.trim().match(/^(\S*)\s*(.*)$/s);
  const [first, second] = rest.split(/\s+/).map((number) => Number(number) - 1);
  const path = `/items/${first}`;
  if (verb === "add" && rest) {
    return { op: "add", path: "/items/-", value: { text: rest, done: false } };
  }
  if (items[first]) {
    if (verb === "done") return { op: "add", path: `${path}/done`, value: !items[first].done };
    if (verb === "rm") return { op: "remove", path };
    // A move keeps the item's identity, so a tick made elsewhere meanwhile goes with it.
    if (verb === "move" && items[second]) return { op: "move", from: path, path: `/items/${second}` };
  }
  throw new Error(HELP);
}

function render(items) {
  // Another device wrote this text, so it must not reach the terminal as escape codes.
  const printable = (text) => String(text).replace(/\p{Cc}/gu, "\uFFFD");
  const row = ({ text, done }, index) => `${index + 1}. [${done ? "x" : " "}] ${printable(text)}`;
  return items.map(row).join("\n") || "Nothing to do.";
}

const terminal = readline.createInterface({ input: process.stdin, output: process.stdout });
const call = connect(socketPath(process.env), () => inTurn(show));
let shown = { value: [] };
let printed;
let turn = Promise.resolve();

/** One step at a time, so that each command meets the list that the last one left. */
function inTurn(step) {
  turn = turn.then(step).catch((error) => console.log(error.message));
}

async function show() {
  const current = await call("get", { doc: DOC, path: "/items" });
  if (terminal.line) return; // do not renumber under a half-typed command
  shown = current;
  if (printed === (printed = render(shown.value))) return;
  process.stdout.write(`\n${printed}\n> `);
}

async function obey(line) {
  // With `base`, "item 2" is the second on the screen, whatever has happened to the list since.
  await call("apply", { doc: DOC, ops: [operation(line, shown.value)], base: shown.version });
}

console.log(HELP);
inTurn(async () => {
  await call("apply", { doc: DOC, ops: [{ op: "ensure", path: "/items", type: "list" }] });
  await call("watch", { doc: DOC, path: "/items" });
  await show();
});
terminal.on("line", (line) => {
  inTurn(() => obey(line));
  inTurn(show);
});
await once(terminal, "close");
inTurn(() => process.exit(0));
