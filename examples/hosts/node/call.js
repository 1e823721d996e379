// Makes one call: `node call.js EXPORTED ROOT TOOL JSON`.

import process from "node:process";

import { Host } from "./host.js";
import { Files, Session } from "./ports.js";

const [exported, root, tool, args] = process.argv.slice(2);
if (args === undefined) throw new Error("usage: node call.js EXPORTED ROOT TOOL JSON");
const host = new Host(exported);
const answer = await host.call(new Files(root), new Session(), tool, JSON.parse(args));
process.stdout.write(answer.text.replace(/\n?$/, "\n"));
process.exitCode = answer.ok ? 0 : 1;
