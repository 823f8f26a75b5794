import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { components } from "../../src/api/schema.ts";
import { Model } from "./model.ts";

type Api = components["schemas"];

const BINARY = process.env.CONVOKE ?? resolve(import.meta.dirname, "../../../target/debug/convoke");

/** `convoke serve` in a new git repository, with a home of its own and a scripted model. */
export class Server {
  readonly model = new Model();
  readonly token = randomBytes(24).toString("hex");
  private readonly root = mkdtempSync(join(tmpdir(), "convoke-"));
  readonly project = join(this.root, "project");
  readonly home = join(this.root, "home");
  private readonly env = {
    PATH: process.env.PATH,
    HOME: this.home,
    CONVOKE_HOME: join(this.home, "convoke"),
    CONVOKE_TOKEN: this.token,
  };
  private process?: ChildProcess;
  /** Redis and workers. */
  private helpers: ChildProcess[] = [];
  private redis: string[] = [];
  url = "http://127.0.0.1:0";

  static async create(team: boolean) {
    const server = new Server();
    const { project, env } = server;
    for (const folder of [project, env.CONVOKE_HOME]) mkdirSync(folder, { recursive: true });
    const config = `
      model = "local/medium"
      keep_runs = 1000
      [providers.local]
      api = "openai"
      base_url = "${await server.model.listen()}"
      [models."local/medium"]
      input = 3
      output = 15
      [models."local/small"]
      input = 1
      output = 5`;
    writeFileSync(join(env.CONVOKE_HOME, "config.toml"), config);
    writeFileSync(join(project, "notes.txt"), "first line\nsecond line\n");
    for (const command of ["init -q", "add -A", "-c user.name=Test -c user.email=test@example.com commit -qm Start"]) {
      execFileSync("git", command.split(" "), { cwd: project, env });
    }
    if (team) await server.startRedis();
    await server.start();
    return server;
  }

  private async startRedis() {
    const socket = join(this.root, "redis.sock");
    const redis = spawn("redis-server", ["--port", "0", "--unixsocket", socket, "--appendonly", "yes"], {
      cwd: this.root,
    });
    this.helpers.push(redis);
    this.redis = ["--redis", `redis+unix://${socket}`];
    for await (const line of createInterface(redis.stdout)) {
      if (/ready to accept connections/i.test(line)) return;
    }
    throw new Error("redis-server did not start");
  }

  addWorker(name: string) {
    const words = ["worker", "--name", name, "--server", this.url, ...this.redis];
    const worker = spawn(BINARY, words, { cwd: this.root, env: this.env, stdio: "ignore" });
    this.helpers.push(worker);
    return worker;
  }

  /** After the first time, it takes the same port again. */
  async start() {
    const child = spawn(BINARY, ["serve", "--json", "--listen", new URL(this.url).host, ...this.redis], {
      cwd: this.project,
      env: this.env,
    });
    this.process = child;
    let messages = "";
    child.stderr.on("data", (data) => {
      messages += data;
    });
    for await (const line of createInterface(child.stdout)) {
      this.url = JSON.parse(line).url;
      return;
    }
    throw new Error(`${BINARY} did not start: ${messages}`);
  }

  async kill() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  async remove() {
    await this.kill();
    for (const helper of this.helpers) helper.kill("SIGKILL");
    this.model.close();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }

  /** Runs a command against this server, and gives its JSON. */
  command(...words: string[]) {
    return JSON.parse(
      execFileSync(BINARY, [...words, "--json", "--server", this.url], {
        cwd: this.project,
        env: this.env,
        encoding: "utf8",
        stdio: "pipe",
      }),
    );
  }

  async request(path: string, body?: object) {
    const response = await fetch(`${this.url}/api${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${this.token}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  }

  /** Starts a script that has this body, and gives the run's id. */
  async run(body: string, options: Api["StartRequest"] = {}, name = "sample"): Promise<string> {
    const script = `export const meta = { name: "${name}", description: "A sample workflow" };\n${body}`;
    return (await this.request("/runs", { script, ...options })).runId;
  }
}
