import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface Asked {
  /** Everything that the script and people have said. */
  said: string;
  /** How many replies the session has had. */
  turn: number;
}

export interface Reply {
  text?: string;
  reasoning?: string;
  tool?: [name: string, args: object];
  /** Fails the request with this HTTP status. */
  status?: number;
  /** The seconds that a failure asks to wait. */
  retryAfter?: number;
  tokens?: [input: number, output: number];
}

/** A scripted model that speaks OpenAI's chat completions on a loopback port. */
export class Model {
  asked: Asked[] = [];
  answer: (asked: Asked) => Reply | Promise<Reply> = () => ({ text: "Fine." });

  private server = createServer(async (request, response) => {
    const { messages } = (await json(request)) as { messages: { role: string; content: unknown }[] };
    const by = (role: string) => messages.filter((message) => message.role === role);
    const asked = { said: JSON.stringify(by("user")), turn: by("assistant").length };
    this.asked.push(asked);
    const { text, reasoning, tool, status, retryAfter, tokens = [1000, 200] } = await this.answer(asked);
    if (status) {
      response
        .writeHead(status, retryAfter ? { "retry-after": String(retryAfter) } : {})
        .end(JSON.stringify({ error: { message: text } }));
      return;
    }
    const call = tool && {
      index: 0,
      id: `call_${asked.turn}`,
      type: "function",
      function: { name: tool[0], arguments: JSON.stringify(tool[1]) },
    };
    const frames = [
      { choices: [{ index: 0, delta: { reasoning_content: reasoning } }] },
      { choices: [{ index: 0, delta: { content: text } }] },
      { choices: [{ index: 0, delta: { tool_calls: call && [call] } }] },
      { choices: [{ index: 0, delta: {}, finish_reason: tool ? "tool_calls" : "stop" }] },
      { choices: [], usage: { prompt_tokens: tokens[0], completion_tokens: tokens[1] } },
    ];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`${frames.map((frame) => `data: ${JSON.stringify(frame)}\n\n`).join("")}data: [DONE]\n\n`);
  });

  async listen() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}/v1`;
  }

  close() {
    this.server.close().closeAllConnections();
  }

  timesAsked(words: string) {
    return this.asked.filter(({ said }) => said.includes(words)).length;
  }

  /** Keeps back the replies to prompts with these words, until the function that it returns is called. */
  hold(words: string) {
    const { answer } = this;
    let release = () => {};
    const released = new Promise<void>((resolve) => {
      release = resolve;
    });
    this.answer = async (asked) => {
      if (asked.said.includes(words)) await released;
      return answer(asked);
    };
    return release;
  }
}
