// Runs the engine of Perfetto's UI as a browser's worker would: node perfetto_worker.js FOLDER
// Standard input holds the requests, and standard output gets the replies.
const fs = require("fs");
const vm = require("vm");

process.chdir(process.argv[2]);
const port = { postMessage: (reply) => process.stdout.write(Buffer.from(reply)) };
Object.assign(globalThis, {
  self: globalThis,
  location: { href: "" },
  importScripts() {},
  XMLHttpRequest: class {
    open(method, name) {
      this.response = fs.readFileSync(name);
    }
    send() {}
  },
});
vm.runInThisContext(fs.readFileSync("engine_bundle.js", "utf8"));
self.onmessage({ data: port });

// The engine starts in the background, and has done so when nothing else is left to run.
process.once("beforeExit", () => port.onmessage({ data: fs.readFileSync(0) }));
