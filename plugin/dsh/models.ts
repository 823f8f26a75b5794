// A conversation's model and key, which Convoke borrows for the agents of each run.

import type { Context } from "./host.ts";

const DEEPSEEK = "deepseek-official";

interface Route {
  api?: string;
  baseURL?: string;
  apiKeyEnv?: string;
  headers?: object;
}

/** Null leaves the choice to Convoke's own configuration. */
export async function hostModels(ctx: Context, conversation: string, keys: boolean): Promise<object | null> {
  const choice = ctx.agents.get(conversation)?.session.requestHeader()?.config;
  const route = choice && routeOf(ctx, choice.provider);
  if (!choice || !route?.api || !route.baseURL || Object.keys(route.headers ?? {}).length > 0) return null;

  const listed = await ctx.llm.listModels(choice.provider);
  const models = [...new Set([choice.model, ...listed.map(({ id }) => id)])].map(async (id) => {
    const { context, reasoning } = await ctx.llm.resolveModelInfo(choice.provider, id);
    const efforts = reasoning?.efforts.map((effort) => effort.id);
    return { id, api: route.api, baseUrl: route.baseURL, efforts, contextWindow: context?.contextWindow };
  });
  const key = keys && route.apiKeyEnv ? (await ctx.get("credentials")?.resolve(route.apiKeyEnv))?.value : undefined;
  const name = choice.provider === DEEPSEEK ? "deepseek" : choice.provider;
  return {
    runner: "native",
    current: `${name}/${choice.model}`,
    effort: choice.reasoningEffort,
    providers: [{ name, login: keys ? { key } : null, models: await Promise.all(models) }],
  };
}

function routeOf(ctx: Context, provider: string): Route | undefined {
  const settings = ctx.get("settings");
  if (provider !== DEEPSEEK) {
    return (settings?.get("llm-pi-ai") as { providers?: Record<string, Route> } | undefined)?.providers?.[provider];
  }
  const route = settings?.get("llm-deepseek") as Route | undefined;
  const baseURL = route?.baseURL ?? process.env.DEEPSEEK_BASE_URL ?? "https://api.deepseek.com";
  return route && { ...route, api: "openai-completions", baseURL };
}
