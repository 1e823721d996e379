// Puts the host to the test: `toolbay conform -- node conform.js`.

import process from "node:process";
import { createInterface } from "node:readline";

import { Host } from "./host.js";
import { Files, Session } from "./ports.js";

let host;
const sessions = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const { protocol, components, root, session, tool, arguments: args, settings } = JSON.parse(line);
  if (protocol !== 1) throw new Error(`this host speaks protocol 1, not ${protocol}`);
  host ??= new Host(components);
  if (!sessions.has(session)) sessions.set(session, new Session());
  const options = { settings, commands: true };
  const answer = await host.call(new Files(root), sessions.get(session), tool, args, options);
  process.stdout.write(`${JSON.stringify(answer)}\n`);
}
