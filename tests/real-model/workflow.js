export const meta = { name: "real-model", description: "Small, direct tasks that a tiny model can do" };

const TOOLS = ["read", "write", "edit", "bash", "grep", "glob", "store_put", "store_get"];
const only = (kept) => ({ disallowedTools: TOOLS.filter((tool) => tool !== kept), retries: 0 });

// The default model calls a tool reliably only when the call is spelt out.
const call = (tool, name, value, options) =>
  agent(`Call the ${tool} tool with {"${name}": "${value}"}`, { label: tool, ...only(tool), ...options });

const tasks = {
  async tools() {
    const said = await call("read", "path", "code.txt");
    const code = said?.match(/\d{8}/)?.[0];
    const schema = { type: "object", properties: { code: { type: "string" } }, required: ["code"] };
    return { said, value: code ? await call("structured_output", "code", code, { schema }) : null };
  },
  "long-result": () => call("read", "path", "long.txt"),
  "long-prompt": () => agent("Say hello. ".repeat(2000), { label: "hello", ...only() }),
};

export default tasks[args.task];
