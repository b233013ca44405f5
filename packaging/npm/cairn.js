#!/usr/bin/env node
// Starts the binary from the optional dependency that npm chose for this machine.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { name, optionalDependencies } = require("../package.json");

const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"];

function fail(message) {
  console.error(`cairn: ${message}`);
  process.exit(1);
}

function findBinary() {
  const dependency = `${name}-${process.platform}-${process.arch}`;
  if (!(dependency in optionalDependencies)) {
    fail(`there is no binary for ${process.platform} on ${process.arch}; cairn runs on Linux and macOS, x64 and arm64`);
  }
  try {
    return require.resolve(`${dependency}/bin/cairn`);
  } catch {
    return fail(`the package ${dependency} is missing; install ${name} again, without --omit=optional`);
  }
}

function runAsChild(binary, args) {
  // Listening comes first, since a signal in between would end this process and leave the binary running.
  for (const signal of FORWARDED) {
    process.on(signal, () => child.kill(signal));
  }
  const child = spawn(binary, args, { stdio: "inherit" });
  child.on("error", (error) => fail(`cannot start ${binary}: ${error.message}`));
  child.on("exit", (status, signal) => {
    if (signal === null) {
      process.exit(status);
    }
    // A shell stops its script only if the command died by the signal. The status is for those that Node ignores.
    process.exitCode = 128 + constants.signals[signal];
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  });
}

const [binary, args] = [findBinary(), process.argv.slice(2)];
// From Node 22.15 the binary can become this process, which then needs no go-between.
if (process.execve) {
  process.execve(binary, [binary, ...args], process.env);
} else {
  runAsChild(binary, args);
}
